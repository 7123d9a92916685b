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

// commonDamping is for what is alike in all rows, and would grow until nothing else is left: biases, and random
// attention, which is an average of the context.
const commonDamping = 32

func (r routedRandom) matrix(part matrixPart, shard checkpoint.Shard) ([]device.HostMatrix, error) {
	damping := 1
	switch {
	case strings.HasSuffix(part.module, ".o_proj"), strings.HasSuffix(part.module, "linear_attn.out_proj"):
		damping = commonDamping
	case part.module == r.tiedTable:
		// Where a token's embedding reaches a head of the same rows, two tokens soon answer each other for ever.
		damping = 8
	}
	return r.damped(part, shard, damping), nil
}

func (r routedRandom) vector(part vectorPart, shard checkpoint.Shard) ([]float32, error) {
	values, err := r.Random.vector(part, shard)
	for i := range values {
		switch {
		case part.tensor == "model.norm.weight":
			values[i] *= r.sign() // or a tied head would favour the token that it has just read
		case strings.HasSuffix(part.tensor, "bias"):
			values[i] /= commonDamping
		}
	}
	return values, err
}
