package kernels

import (
	"io"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
)

func TestRunRefusesOtherLayers(t *testing.T) {
	for name, want := range map[string]string{
		"mixtral": "mixture of experts", "gemma3": "sliding or recurrent layers", "qwen3_5": "recurrent layers",
	} {
		b := Benchmark{Model: modeltest.Write(t, name, modeltest.Options{}), Device: "cpu"}
		if err := b.Run(t.Context(), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: the error is %v", name, err)
		}
	}
}
