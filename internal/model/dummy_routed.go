package model

import (
	"strings"

	"hunch/internal/checkpoint"
	"hunch/internal/device"
)

// routedRandom is dummy weights for a mixture of experts, and keeps its rows apart. Rows that look alike choose the
// same few experts, so a step would read far less than a trained model's does.
type routedRandom struct {
	*Random
	tiedTable string // its module, if it is also the head
}

func (r routedRandom) matrix(part matrixPart, shard checkpoint.Shard) ([]device.HostMatrix, error) {
	damping := 1
	switch {
	case strings.HasSuffix(part.module, ".o_proj"):
		// Random attention is an average of the context, alike for all rows, and would grow until nothing else is left.
		damping = 32
	case part.module == r.tiedTable:
		// Where a token's embedding reaches a head of the same rows, two tokens soon answer each other for ever.
		damping = 8
	}
	return r.damped(part, shard, damping), nil
}

// vector gives the last norm random signs, or a tied head would favour the token that it has just read.
func (r routedRandom) vector(part vectorPart, shard checkpoint.Shard) ([]float32, error) {
	values, err := r.Random.vector(part, shard)
	if part.tensor == "model.norm.weight" {
		for i := range values {
			values[i] *= r.sign()
		}
	}
	return values, err
}
