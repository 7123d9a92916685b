package governor

import "math"

const (
	// SteadyLag is what a draft model lacks after a fully accepted draft: its last token and the target's own.
	SteadyLag = 2
	// coldLag is more than a sequence falls behind while it waits for its turn.
	coldLag = 16
	// crowdSize is the number of other sequences at which half the doubt counts.
	crowdSize = 8
)

// safeRate is the draft model's rate, less up to a standard deviation where it has much to read first. That reading is
// lost if the estimate falls back, and near breaking even it often does. A few sequences risk little, and trying them
// is how the estimate gets better; a crowd would all be read on the strength of one estimate.
func (g *Governor) safeRate(c *Candidate) float64 {
	rate := g.modelRate(c.History)
	if c.Lag > coldLag {
		others := float64(len(g.search.candidates) - 1)
		rate -= others / (others + crowdSize) * scatter / math.Sqrt(g.shared.model.weight)
	}
	return rate
}

// instalment is a sequence's catch-up, spread over the tokens that are likely to follow.
func (g *Governor) instalment(c *Candidate) float64 {
	return g.draft.catchUp(c.Context, c.Lag-SteadyLag) / g.remaining(c)
}

// modelGain is what the draft model's first token is worth, in tokens, once the instalments are paid. speed is the
// tokens a second without drafts. It assumes drafts of one token, which repay the slowest.
func (g *Governor) modelGain(c *Candidate, speed float64) float64 {
	return g.safeRate(c) - speed*g.instalment(c)*(1+g.modelRate(c.History))
}

// CatchUpRows is the number of tokens that the draft model may read in one step, at the given depth of context,
// without a stall that a reader would notice.
func (g *Governor) CatchUpRows(context int) int {
	const stall, fewest = 0.05, 16
	seconds := max(stall/g.tracker.pace.value, g.search.plain)
	return max(int(seconds/(g.draft.row.value+float64(context)*g.draft.pair.value)), fewest)
}
