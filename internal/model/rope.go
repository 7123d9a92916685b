package model

import (
	"cmp"
	"math"

	"hunch/internal/device"
)

// Rope is the rotary position embedding. The zero value does not rotate.
type Rope struct {
	Theta float64
	// Scaling is "", "linear", "proportional", "llama3" or "yarn". The first two slow every pair by Factor. The others
	// slow those that turn fewer than LowTurns times over OriginalContext positions, keep those that turn more than
	// HighTurns times, and blend in between: Llama 3 by the turns, and YaRN by the pair's index.
	Scaling             string
	Factor              float64
	LowTurns, HighTurns float64
	OriginalContext     int
	// Fraction is the share of the pairs that turn at all, if the scaling is proportional.
	Fraction float64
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
	for i := range int(cmp.Or(r.Fraction, 1) * float64(headSize) / 2) {
		period := float32(math.Pow(r.Theta, float64(float32(2*i)/float32(headSize))))
		switch frequencies[i] = 1 / period; r.Scaling {
		case "linear", "proportional":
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
