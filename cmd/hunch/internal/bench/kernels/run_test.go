package kernels

import (
	"io"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
)

func TestRunRefusesAMixtureOfExperts(t *testing.T) {
	b := Benchmark{Model: modeltest.Write(t, "mixtral", modeltest.Options{Layers: 1}), Device: "cpu"}
	err := b.Run(t.Context(), io.Discard, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "mixture of experts") {
		t.Errorf("the error is %v", err)
	}
}
