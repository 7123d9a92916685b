package governor

import (
	"slices"

	"hunch/proposer"
)

const (
	// probeShare of all time may be wasted on finding out whether the drafter has become worth using.
	probeShare = 0.005
	// savedSteps bounds, in plain steps, the credit that is left after a probe.
	savedSteps = 1
	// While the shared evidence weighs this much, a probe would tell nothing new.
	freshWeight = 16
	// auditShare of all time may go to plain steps where drafts would seem to pay, at most one step in auditSteps.
	auditShare, auditSteps = 0.002, 32
)

// probe gives one sequence a draft of one token, if the drafter is idle and the credit covers what that is
// expected to waste. So probes are frequent near the point where drafting breaks even, and rare far from it. A probe
// goes on, in debt if need be, while its tokens are accepted: a drafter that has become good shows it at once.
func (g *Governor) probe(candidates []Candidate) {
	drafting := slices.ContainsFunc(g.choices, func(c Choice) bool { return c.Origin == proposer.Model })
	if drafting || g.shared.model.weight >= freshWeight {
		return
	}
	pick, urgency := -1, 0.0
	for i := range candidates {
		c := &candidates[i]
		if c.ModelLength == 0 || g.choices[i].Length > 0 {
			continue
		}
		if c.History.probing > 0 {
			pick = i
			break
		}
		// Everyone's turn comes, and sooner where the drafter has less to read.
		if u := float64(c.History.unheard) / (g.draft.rowsPrice(1) + g.draft.catchUp(c.Context, c.Lag)); u > urgency {
			pick, urgency = i, u
		}
	}
	if pick < 0 {
		return
	}
	c := &candidates[pick]
	if c.History.probing == 0 && g.credit < g.probeWaste(c, c.Lag) {
		return
	}
	g.credit = min(g.credit-g.probeWaste(c, min(c.Lag, g.catchUpRows(c.Context))), savedSteps*g.search.plain)
	c.History.probing = max(c.History.probing, 1)
	g.choices[pick] = Choice{Origin: proposer.Model, Length: 1}
}

// continueProbe takes a verdict. An acceptance where few were expected is too good a sign to drop at the next
// rejection, which even a good drafter gives a third of the time.
func (g *Governor) continueProbe(h *History, accepted bool) {
	const unexpected, patience = 0.25, 3
	switch {
	case h.probing == 0:
	case !accepted:
		h.probing--
	case g.shared.model.rate < unexpected:
		h.probing = patience
	}
}

// probeWaste is the price of a probe that reads some tokens, less the time that its draft is expected to save.
func (g *Governor) probeWaste(c *Candidate, read int) float64 {
	s := &g.search
	var draft Pass
	draft.Add(c.Context-read, read)
	rows := s.pass.rows + s.rows
	row := g.target.rowsPrice(rows+1) - g.target.rowsPrice(rows) + float64(c.Context)*g.target.pair.value
	return max(g.draft.price(draft)+row-g.modelRate(c.History)/s.speed, 0)
}

// audit reports whether this step should go without drafts, to be timed. A governor that only ever drafted could not
// tell a dear verification from a slow machine, and might draft at a loss for ever.
func (g *Governor) audit() bool {
	s := &g.search
	forgone := 1 - float64(len(s.candidates))/s.plain/s.speed
	if g.drafting++; s.rows > 0 && float64(g.drafting) < max(forgone/auditShare, auditSteps) {
		return false
	}
	g.drafting = 0
	return s.rows > 0
}
