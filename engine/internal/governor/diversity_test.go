package governor

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// Sequences with known rates get a verdict a step. A record alone is off by 0.05: a moving mean over 48 verdicts
// scatters like a plain one over 96.
func TestEstimatesDifferOnlyWhereSequencesDo(t *testing.T) {
	g, random := newWorld().governor, rand.New(rand.NewPCG(1, 2))
	var histories [32]History
	// miss returns the root of the mean square error, over the second half of some steps.
	miss := func(rates []float64, steps int) float64 {
		squares := 0.0
		for step := range steps {
			for i, rate := range rates {
				accepted := 0
				if random.Float64() < rate {
					accepted = 1
				}
				if g.verified(&Result{History: &histories[i], Drafted: 1, Accepted: accepted}); step >= steps/2 {
					off := g.modelRate(&histories[i]) - rate
					squares += off * off
				}
			}
		}
		return math.Sqrt(squares / float64(steps/2*len(rates)))
	}

	rates := slices.Repeat([]float64{0.5}, len(histories))
	if got := miss(rates, 600); got > 0.03 {
		t.Errorf("like sequences are misjudged by %.3f", got)
	}
	rates[0] = 0.97
	if miss(rates, 150); g.modelRate(&histories[0]) < 0.7 {
		t.Errorf("one that differs from all others is put at %.3f", g.modelRate(&histories[0]))
	}
	if got := miss(slices.Repeat([]float64{0.2, 0.8}, len(histories)/2), 600); got > 0.07 {
		t.Errorf("different sequences are misjudged by %.3f", got)
	}
}
