package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"hunch/internal/device"
)

// Rope is the rotary position embedding. The zero value does not rotate.
type Rope struct {
	Theta float64
	// Scaling is "", "linear", "llama3" or "yarn". Linear slows every pair by Factor. The others slow those that turn
	// fewer than LowTurns times over OriginalContext positions, keep those that turn more than HighTurns times, and
	// blend in between: Llama 3 by the turns, and YaRN by the pair's index.
	Scaling             string
	Factor              float64
	LowTurns, HighTurns float64
	OriginalContext     int
	// ExactBlend keeps YaRN from widening its blend to whole indices.
	ExactBlend bool
	// Amplitude multiplies queries and keys. With it YaRN sharpens attention over more positions.
	Amplitude device.Scale
}

// Frequencies returns the angle a position for each pair of a head. Every step rounds to float32 as transformers'
// does: at position 32,000 the last bit of a frequency is already a visible angle.
func (r Rope) Frequencies(headSize int) []float32 {
	frequencies := make([]float32, headSize/2)
	if r.Theta == 0 {
		return frequencies
	}
	for i := range frequencies {
		period := float32(math.Pow(r.Theta, float64(float32(2*i)/float32(headSize))))
		switch frequencies[i] = 1 / period; r.Scaling {
		case "linear":
			frequencies[i] /= float32(r.Factor)
		case "llama3":
			frequencies[i] = r.llama3(frequencies[i])
		case "yarn":
			kept := r.yarnKept(i, headSize)
			frequencies[i] = float32(1/(float32(r.Factor)*period)*(1-kept)) + float32(frequencies[i]*kept)
		}
	}
	return frequencies
}

func (r Rope) llama3(frequency float32) float32 {
	wavelength := 1 / frequency * (2 * math.Pi)
	turns := float32(1 / wavelength * float32(r.OriginalContext))
	kept := min(max((turns-float32(r.LowTurns))/float32(r.HighTurns-r.LowTurns), 0), 1)
	return (1-kept)*frequency/float32(r.Factor) + float32(kept*frequency)
}

// yarnKept is the weight of a pair's unscaled frequency.
func (r Rope) yarnKept(pair, headSize int) float32 {
	pairThatTurns := func(turns float64) float64 {
		return float64(headSize) / 2 * math.Log(float64(r.OriginalContext)/(turns*2*math.Pi)) / math.Log(r.Theta)
	}
	first, last := pairThatTurns(r.HighTurns), pairThatTurns(r.LowTurns)
	if !r.ExactBlend {
		first, last = math.Floor(first), math.Ceil(last)
	}
	first, last = max(first, 0), min(last, float64(headSize-1))
	return 1 - min(max((float32(pair)-float32(first))/float32(cmp.Or(last-first, 0.001)), 0), 1)
}

// context is the positions of a model that declares so many. Llama 3 declares them with its scaling; most others
// declare those before it.
func (r Rope) context(declared int) int {
	switch r.Scaling {
	case "linear":
		return int(min(float64(declared)*r.Factor, mostPositions))
	case "yarn":
		return max(declared, int(min(float64(r.OriginalContext)*r.Factor, mostPositions)))
	}
	return declared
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

	FastTurns   float64 `json:"beta_fast"`
	SlowTurns   float64 `json:"beta_slow"`
	Truncate    *bool   `json:"truncate"`
	Amplitude   float64 `json:"attention_factor"`
	Growth      float64 `json:"mscale"`
	GrowthOfAll float64 `json:"mscale_all_dim"`
}

func (f ropeFields) rope(context int) (Rope, error) {
	parameters := cmp.Or(f.Parameters, &ropeFile{})
	file := cmp.Or(f.Scaling, parameters)
	if fraction := cmp.Or(file.Fraction, parameters.Fraction, f.Fraction, 1); fraction != 1 {
		return Rope{}, unsupported(fmt.Sprintf("partial_rotary_factor %g", fraction))
	}
	r := Rope{Theta: cmp.Or(file.Theta, f.Theta, parameters.Theta, 10000)}
	if r.Theta < 1 {
		return Rope{}, fmt.Errorf("rope_theta is %g: it must be at least 1", r.Theta)
	}
	kind := cmp.Or(file.Type, file.OldType, "default")
	if kind == "default" {
		return r, nil
	}
	r.Scaling, r.Factor, r.OriginalContext = kind, file.Factor, cmp.Or(file.OriginalContext, context)
	switch kind {
	case "linear":
	case "llama3":
		r.LowTurns, r.HighTurns = file.LowTurns, file.HighTurns
		if r.LowTurns <= 0 || r.HighTurns <= r.LowTurns {
			return Rope{}, errors.New("rope_type llama3 needs a positive low_freq_factor, below its high_freq_factor")
		}
	case "yarn":
		r.Factor = cmp.Or(r.Factor, float64(context)/float64(r.OriginalContext))
		r.LowTurns, r.HighTurns = cmp.Or(file.SlowTurns, 1), cmp.Or(file.FastTurns, 32)
		r.ExactBlend, r.Amplitude = file.Truncate != nil && !*file.Truncate, file.yarnAmplitude(r.Factor)
		if r.LowTurns <= 0 || r.HighTurns < r.LowTurns || r.Theta == 1 || r.Amplitude <= 0 {
			return Rope{}, errors.New("rope_type yarn needs a rope_theta above 1, a positive attention_factor, " +
				"and a positive beta_slow that is at most beta_fast")
		}
	default:
		return Rope{}, fmt.Errorf("rope_type %q is not supported: use a checkpoint with llama3, yarn or linear "+
			"scaling, or none", kind)
	}
	if r.Factor < 1 || r.OriginalContext <= 0 {
		return Rope{}, fmt.Errorf("rope_type %s needs a factor of at least 1 and a positive "+
			"original_max_position_embeddings", kind)
	}
	return r, nil
}

func (f ropeFile) yarnAmplitude(factor float64) device.Scale {
	grown := func(growth float64) float64 { return 1 + 0.1*growth*math.Log(max(factor, 1)) }
	if f.Growth != 0 && f.GrowthOfAll != 0 {
		return device.Scale(cmp.Or(f.Amplitude, grown(f.Growth)/grown(f.GrowthOfAll)))
	}
	return device.Scale(cmp.Or(f.Amplitude, grown(1)))
}
