// Package openai is the OpenAI API's dialect, with vLLM's additions: it reads requests into jobs, and writes their
// events as replies.
package openai

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// Dialect serves any number of requests at once.
type Dialect struct {
	job.Setup
	started     time.Time
	fingerprint string
}

// New returns the dialect of a server that starts now.
func New(setup job.Setup) *Dialect {
	return &Dialect{Setup: setup, started: time.Now(), fingerprint: fingerprint(setup.Info)}
}

// fingerprint marks replies whose text means nothing, so that a saved result still says how it was made.
func fingerprint(info engine.Info) string {
	mark := "hunch"
	if info.DummyWeights {
		mark += "-dummy-weights"
	}
	if info.SyntheticAcceptance != nil {
		mark += fmt.Sprintf("-synthetic-acceptance-%v", *info.SyntheticAcceptance)
	}
	return mark
}

// parse opens a body, and checks the model if it names one.
func (d *Dialect) parse(body []byte) (wire.Object, error) {
	// These hold token ids, of which a request may rightly have millions, at four bytes each.
	return d.Parse(body, "prompt", "tokens", "allowed_token_ids", "stop_token_ids", "logit_bias")
}

type modelList struct {
	Object string      `json:"object"`
	Data   []modelCard `json:"data"`
}

type modelCard struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
	// Root is the name that a client can load the tokenizer by.
	Root        string `json:"root"`
	MaxModelLen int    `json:"max_model_len"`
}

// WriteModels writes a card for each served name.
func (d *Dialect) WriteModels(out *wire.Encoder) {
	list := modelList{Object: "list"}
	for _, name := range d.ModelNames {
		list.Data = append(list.Data, modelCard{
			ID: name, Object: "model", Created: d.started.Unix(), OwnedBy: "hunch",
			Root: d.Info.Model, MaxModelLen: d.Info.MaxModelLen,
		})
	}
	out.Value(list)
}

type apiError struct {
	Message string `json:"message"`
	// Type is the status in words, such as BadRequestError.
	Type  string  `json:"type"`
	Param *string `json:"param"`
	// Code is the HTTP status, which a stream that has begun has no other way to give.
	Code int `json:"code"`
}

// WriteError writes a failure, as a whole reply or as the data of an event.
func WriteError(out *wire.Encoder, failure *wire.Error) {
	words := strings.ReplaceAll(http.StatusText(failure.Status), " ", "")
	e := apiError{Message: failure.Message, Type: strings.TrimSuffix(words, "Error") + "Error", Code: failure.Status}
	if failure.Field != "" {
		e.Param = &failure.Field
	}
	out.Object(func() { out.Name("error").Value(e) })
}
