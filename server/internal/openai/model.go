package openai

import (
	"net/http"
	"slices"

	"hunch/server/internal/wire"
)

// ModelCard returns the reply of /v1/models/{id}.
func (d *Dialect) ModelCard(name string) (any, error) {
	if !slices.Contains(d.ModelNames, name) {
		return nil, wire.Errorf(http.StatusNotFound, "model",
			"the model %.200q does not exist here: use %q", name, d.ModelNames[0])
	}
	return modelCard{
		ID: name, Object: "model", Created: d.started.Unix(), OwnedBy: "hunch",
		Root: d.Info.Model, MaxModelLen: d.Info.MaxModelLen,
	}, nil
}
