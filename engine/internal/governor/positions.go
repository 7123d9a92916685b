package governor

import "math"

// positions tells how much less likely than the first a later token of the drafter's is to be accepted, given that
// those before it were. Heads and parallel drafts get worse with depth. The last element stands for all later ones too.
//
// A position never counts as better than the one before. Where it looks so, the text has easy passages, and a token of
// those that is not drafted now is as easily won in the next step.
type positions [16]struct {
	// found is the mean of a verdict less the sequence's rate.
	found evidence
	drop  float64
}

const (
	// positionMemory is in verdicts.
	positionMemory = 1024
	// positionFading lets a position that looked too poor to be drafted be tried again, after some thousand steps.
	positionFading = 0.999
	// positionDoubt is the standard deviations of a drop that are put down to chance.
	positionDoubt = 2
)

func (p *positions) drop(position int) float64 { return p[min(position, len(p)-1)].drop }

// add takes the verdicts on a draft of a sequence with some rate. It returns how many would have been acceptances if
// all had been on first tokens.
func (p *positions) add(rate float64, hits []float64) (asFirst float64) {
	for position, hit := range hits {
		p[min(position, len(p)-1)].found.add(hit-rate, 1, positionMemory)
		asFirst += hit + p.drop(position)
	}
	return asFirst
}

// settle comes once a step. An error in the rates shows at the first position too, and so is no drop.
func (p *positions) settle() {
	first := p[0].found
	for i := 1; i < len(p); i++ {
		found := &p[i].found
		found.weight *= positionFading
		doubt := positionDoubt * scatter * math.Sqrt(1/first.weight+1/found.weight) // infinite with no verdict
		p[i].drop = max(first.rate-found.rate-doubt, p[i-1].drop)
	}
}
