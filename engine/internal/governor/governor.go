package governor

import "slices"

// Governor is the adaptive [Policy]. It holds what has been learned about a machine and its traffic.
type Governor struct {
	target, draft *Curve
	// onePass is set if the drafter makes a whole draft in one.
	onePass bool
	tracker tracker
	shared  record
	// recent is the latest verdicts on the drafter, of all sequences.
	recent     evidence
	diversity  diversity
	positions  positions
	confidence confidence
	// credit is the time that probes may waste.
	credit float64
	// drafting counts the steps since the last without drafts.
	drafting int

	search  search
	trimmer trimmer
	choices []Choice
	// draftPasses are those of the step that is being learned from, and hits the verdicts on one of its drafts.
	draftPasses []Pass
	hits        []float64
}

// New returns a governor that owns the curves. Without a drafter, draft is nil.
func New(target, draft *Curve, onePass bool) *Governor {
	return &Governor{
		target: target, draft: draft, onePass: onePass, tracker: newTracker(), shared: guesses(),
		diversity: newDiversity(), credit: savedSteps * target.rowsPrice(1),
	}
}

// Choose is for [Policy].
func (g *Governor) Choose(step Step) (choices []Choice, drafterRows int) {
	candidates := step.Candidates
	g.choices = slices.Grow(g.choices[:0], len(candidates))[:len(candidates)]
	if clear(g.choices); len(candidates) == 0 {
		return g.choices, 0
	}
	for i := range candidates {
		if c := &candidates[i]; c.ModelLength > 0 && c.Blocks > step.SpareBlocks {
			c.ModelLength, c.Barred = 0, Memory
		}
	}
	g.fade(candidates)
	trackLeads(candidates)

	s := &g.search
	s.run(g, step)
	// What a probe or an audit finds out would be lost in the time of a prompt.
	audited := !s.besidePrompts && g.audit()
	if !audited {
		if s.fill(g.choices); g.draft != nil && !s.besidePrompts && s.rows < s.room {
			g.addSpares(candidates)
			g.probe(candidates)
		}
	}
	for i := range g.choices {
		switch c := &candidates[i]; {
		case g.choices[i].Length > 0:
		case audited && c.ModelLength+c.Match.Drafts > 0:
			g.choices[i].Reason = Timing
		default:
			g.choices[i].Reason = g.explain(c)
		}
	}
	return g.choices, g.ration(step)
}

// explain finds the reason by asking what one drafted token would do for the sequence alone.
func (g *Governor) explain(c *Candidate) Reason {
	step := g.target.rowsPrice(1)
	row := g.target.rowsPrice(2) - step
	switch {
	case c.Match.Drafts > 0 && g.copyRate(c, 0)*step > row:
		return Load
	case c.ModelLength == 0 && (c.Barred != NoMatch || c.Match.Drafts == 0):
		return c.Barred
	case c.ModelLength == 0 || g.safeRate(c)*step <= row+g.draft.rowsPrice(1)+(hurdle-1)*step:
		return LowAcceptance
	case g.modelGain(c, 1/step)*step <= row+g.draft.rowsPrice(1):
		return Length
	}
	return Load
}
