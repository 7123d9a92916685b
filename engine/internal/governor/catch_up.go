package governor

import (
	"math"

	"hunch/proposer"
)

const (
	// coldLag is more than a sequence falls behind while it waits for its turn.
	coldLag = 16
	// mostDoubt is in standard deviations, and half of it counts beside crowdSize other sequences.
	mostDoubt, crowdSize = 1.5, 8
)

// safeRate is the drafter's rate, less some doubt where it has much to read first. That reading is
// lost if the estimate falls back, and near breaking even it often does. A few sequences risk little, and trying them
// is how the estimate gets better; a crowd would all be read on the strength of one estimate.
func (g *Governor) safeRate(c *Candidate) float64 {
	rate := g.modelRate(c.History)
	if c.Lag > coldLag {
		others := float64(len(g.search.candidates) - 1)
		rate -= mostDoubt * others / (others + crowdSize) * scatter / math.Sqrt(g.shared.model.weight)
	}
	return rate
}

// instalment is a sequence's catch-up, spread over the tokens that are likely to follow.
func (g *Governor) instalment(c *Candidate) float64 {
	return g.draft.catchUp(c.Context, c.Lag-proposer.SteadyLag) / float64(c.Remaining)
}

// modelGain is what the drafter's first token is worth, in tokens, once the instalments are paid. speed is the
// tokens a second without drafts. It assumes drafts of one token, which repay the slowest.
func (g *Governor) modelGain(c *Candidate, speed float64) float64 {
	return g.safeRate(c) - speed*g.instalment(c)*(1+g.modelRate(c.History))
}

// catchUpRows is the number of tokens that the drafter may read in one step, at the given depth of context,
// without a stall that a reader would notice.
func (g *Governor) catchUpRows(context int) int {
	const stall, fewest = 0.05, 16
	seconds := max(stall/g.tracker.pace.value, g.search.plain)
	return max(int(seconds/(g.draft.row.value+float64(context)*g.draft.pair.value)), fewest)
}

// ration takes back the choices of the drafter that need more than the spare blocks, and returns the most rows of its
// first pass.
func (g *Governor) ration(step Step) (rows int) {
	deepest := 0
	for i := range step.Candidates {
		switch c := &step.Candidates[i]; {
		case g.choices[i].Origin != proposer.Model:
		case c.Blocks > step.SpareBlocks:
			g.choices[i] = Choice{Reason: Memory}
		default:
			step.SpareBlocks, deepest = step.SpareBlocks-c.Blocks, max(deepest, c.Context)
			if g.onePass {
				rows += c.Backlog + g.choices[i].Length + g.choices[i].Spare - 1
			}
		}
	}
	if deepest == 0 {
		return 0
	}
	return rows + proposer.SteadyLag*len(step.Candidates) + g.catchUpRows(deepest)
}
