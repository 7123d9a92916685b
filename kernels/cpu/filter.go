package cpu

import (
	"math"

	"hunch/internal/device"
)

// filter returns weights, in room, that are proportional to the filtered distribution of a row. It returns nil if a
// logit is not finite.
func (s sampler) filter(room, row []float32, f device.Filter) []float32 {
	peak := s.peak(row)
	if math.IsNaN(float64(peak)) {
		return nil
	}
	padded := room[:roundUp(len(row), vectorSize)]
	weights := padded[:copy(padded, row)]
	fill(padded[len(row):], -infinity)
	s.exp(padded, peak, 1/f.Temperature)

	// Every filter keeps the logits from some floor up.
	if f.TopK > 0 && int(f.TopK) < len(row) {
		dropBelow(weights, row, float64(s.floor(row, nil, float64(f.TopK))))
	}
	if f.TopP < 1 {
		dropBelow(weights, row, float64(s.floor(row, weights, float64(f.TopP)*total(weights))))
	}
	if f.MinP > 0 {
		dropBelow(weights, row, float64(peak)+float64(f.Temperature)*math.Log(float64(f.MinP)))
	}
	return weights
}

func dropBelow(weights, row []float32, floor float64) {
	for id, logit := range row {
		if float64(logit) < floor {
			weights[id] = 0
		}
	}
}

// floor returns the lowest logit such that the larger ones weigh less than budget. With nil weights each weighs 1.
//
// It is a radix selection: each round weighs the candidates by the next bits of their logits, and keeps only those in
// the bin where the budget runs out.
func (s sampler) floor(row, weights []float32, budget float64) float32 {
	const digitBits, bins = 11, 1 << 11
	candidates := s.candidates[:0]
	for id := range row {
		if weights == nil || weights[id] > 0 {
			candidates = append(candidates, int32(id))
		}
	}
	above := 0.0
	for shift := 2 * digitBits; shift >= 0 && len(candidates) > 1; shift -= digitBits {
		var masses [bins]float64
		for _, id := range candidates {
			weight := 1.0
			if weights != nil {
				weight = float64(weights[id])
			}
			masses[rank(row[id])>>shift%bins] += weight
		}
		chosen, sum := 0, above
		for bin := bins - 1; bin >= 0 && sum < budget; bin-- {
			if masses[bin] > 0 {
				chosen, above = bin, sum
				sum += masses[bin]
			}
		}
		kept := candidates[:0]
		for _, id := range candidates {
			if rank(row[id])>>shift%bins == uint32(chosen) {
				kept = append(kept, id)
			}
		}
		candidates = kept
	}
	return row[candidates[0]]
}

// rank maps floats to integers in the same order. It puts −0 just below 0, which as floors are the same.
func rank(x float32) uint32 {
	bits := math.Float32bits(x)
	return bits ^ (uint32(int32(bits)>>31) | 1<<31)
}
