package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// Rope is the rotary position embedding.
type Rope struct {
	Theta float64
	// Llama 3's scaling slows by Factor the pairs that turn fewer than LowTurns times over OriginalContext positions,
	// keeps those that turn more than HighTurns times, and blends in between. Factor is 0 without scaling.
	Factor              float64
	LowTurns, HighTurns float64
	OriginalContext     int
}

// Frequencies returns the angle a position for each pair of a head. Every step rounds to float32 as transformers'
// does: at position 32,000 the last bit of a frequency is already a visible angle.
func (r Rope) Frequencies(headSize int) []float32 {
	frequencies := make([]float32, headSize/2)
	for i := range frequencies {
		frequencies[i] = 1 / float32(math.Pow(r.Theta, float64(2*i)/float64(headSize)))
		if r.Factor != 0 {
			frequencies[i] = r.scale(frequencies[i])
		}
	}
	return frequencies
}

func (r Rope) scale(frequency float32) float32 {
	wavelength := 1 / frequency * (2 * math.Pi)
	turns := float32(1 / wavelength * float32(r.OriginalContext))
	kept := min(max((turns-float32(r.LowTurns))/float32(r.HighTurns-r.LowTurns), 0), 1)
	return (1-kept)*frequency/float32(r.Factor) + float32(kept*frequency)
}

// ropeFields are the parts of config.json that describe the rotation. Newer files have only rope_parameters.
type ropeFields struct {
	Theta      float64   `json:"rope_theta"`
	Fraction   float64   `json:"partial_rotary_factor"`
	Scaling    *ropeFile `json:"rope_scaling"`
	Parameters *ropeFile `json:"rope_parameters"`
}

type ropeFile struct {
	Type            string  `json:"rope_type"`
	OldType         string  `json:"type"`
	Theta           float64 `json:"rope_theta"`
	Fraction        float64 `json:"partial_rotary_factor"`
	Factor          float64 `json:"factor"`
	LowTurns        float64 `json:"low_freq_factor"`
	HighTurns       float64 `json:"high_freq_factor"`
	OriginalContext int     `json:"original_max_position_embeddings"`
}

func (f ropeFields) rope(context int) (Rope, error) {
	parameters := cmp.Or(f.Parameters, &ropeFile{})
	file := cmp.Or(f.Scaling, parameters)
	if fraction := cmp.Or(file.Fraction, parameters.Fraction, f.Fraction, 1); fraction != 1 {
		return Rope{}, fmt.Errorf("partial_rotary_factor %g is not supported: use a checkpoint without it", fraction)
	}
	r := Rope{Theta: cmp.Or(file.Theta, f.Theta, parameters.Theta, 10000)}
	if r.Theta < 1 {
		return Rope{}, fmt.Errorf("rope_theta is %g: it must be at least 1", r.Theta)
	}
	switch kind := cmp.Or(file.Type, file.OldType, "default"); kind {
	case "default":
		return r, nil
	case "llama3":
		r.Factor, r.LowTurns, r.HighTurns = file.Factor, file.LowTurns, file.HighTurns
		r.OriginalContext = cmp.Or(file.OriginalContext, context)
		if r.Factor <= 0 || r.LowTurns <= 0 || r.HighTurns <= r.LowTurns || r.OriginalContext <= 0 {
			return Rope{}, errors.New("rope_type llama3 needs a positive factor, low_freq_factor and " +
				"original_max_position_embeddings, and a high_freq_factor above the low one")
		}
		return r, nil
	default:
		return Rope{}, fmt.Errorf("rope_type %q is not supported: use a checkpoint with llama3 scaling or none", kind)
	}
}
