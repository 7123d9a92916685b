// Package governor chooses, at every step, each sequence's proposer and draft length, so as to give the most tokens a
// second.
//
// It is a pure state machine: no clock, goroutine, device, I/O or randomness. Measured times and verdicts are its
// input. It chooses before anything of a step is drawn and never sees a token, so no choice can bias the output.
package governor

import (
	"slices"
	"time"
)

// Candidate is a sequence that is decoding.
type Candidate struct {
	History *History
	// Context is the number of its tokens. Produced of them are output, and at most Left more follow.
	Context, Produced, Left int
	// Endless is set if nothing but Left can end the output.
	Endless bool

	// Match is zero where lookup has nothing to offer.
	Match Match
	// ModelLength is the longest draft that the draft model may give, after it has read the last Lag tokens.
	ModelLength, Lag int
	// Barred says why ModelLength is 0.
	Barred Reason
}

// Match is an occurrence elsewhere of a sequence's last tokens.
type Match struct {
	Proposer Proposer // Lookup or Prediction
	// Length tokens agree, and a draft of up to Drafts tokens can be copied from after them.
	Length, Drafts int
}

// Choice is a candidate's draft. If its Length is 0, it has a Reason and no Proposer.
type Choice struct {
	Proposer Proposer
	Length   int
	Reason   Reason
}

// Reason says why a sequence has no draft.
type Reason uint8

// The reasons.
const (
	Load          Reason = iota + 1 // the draft would pay if the sequence ran alone
	LowAcceptance                   // it would not
	Memory                          // the cache has no room for it
	Switch                          // an operator or the request turned speculation off
	NoMatch                         // lookup found nothing, and there is no draft model
	Length                          // too little output is left to repay it, or the context is too long
	CatchUp                         // the draft model is still reading the text
	Timing                          // a plain step is being timed
)

// Governor holds what has been learned about a machine and its traffic.
type Governor struct {
	target, draft *Curve
	tracker       tracker
	shared        record
	// recent is the latest verdicts on the draft model, of all sequences.
	recent        evidence
	diversity     diversity
	typicalOutput float64
	// credit is the time that probes may waste.
	credit float64
	// drafting counts the steps since the last without drafts.
	drafting int

	search  search
	choices []Choice
}

// New returns a governor that owns the curves. Without a draft model, draft is nil.
func New(target, draft *Curve) *Governor {
	const chatReply = 256
	return &Governor{
		target: target, draft: draft, tracker: newTracker(), shared: guesses(), typicalOutput: chatReply,
		diversity: newDiversity(), credit: savedSteps * target.rowsPrice(1),
	}
}

// Choose returns a choice for each candidate of a step that has room for some more rows. It is valid until the next
// call.
func (g *Governor) Choose(candidates []Candidate, room int) []Choice {
	g.fade(candidates)
	trackLeads(candidates)
	g.choices = slices.Grow(g.choices[:0], len(candidates))[:len(candidates)]
	clear(g.choices)
	if len(candidates) == 0 {
		return g.choices
	}
	s := &g.search
	s.begin(g, candidates, room)
	s.try(false)
	if g.draft != nil {
		s.try(true)
	}
	if g.audit() {
		for i := range g.choices {
			g.choices[i].Reason = Timing
		}
		return g.choices
	}
	s.fill(g.choices)
	if g.draft != nil && s.rows < room {
		g.probe(candidates)
	}
	for i := range g.choices {
		if g.choices[i].Length == 0 {
			g.choices[i].Reason = g.explain(&candidates[i])
		}
	}
	return g.choices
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

// Timed takes the durations of a step: of the target's pass with verification, and of all the draft model's passes.
func (g *Governor) Timed(target Pass, scoring time.Duration, draft []Pass, drafting time.Duration) {
	g.credit += probeShare * g.target.price(target)
	g.tracker.observe(g.target, scoring.Seconds(), target)
	g.tracker.observe(g.draft, drafting.Seconds(), draft...)
}

// Ratio is the price of the target's pass without its drafts over that with them, their heat included.
func (g *Governor) Ratio(plain, drafted Pass) float64 {
	price := g.target.price(drafted)
	for rows := plain.rows + 1; rows <= drafted.rows; rows++ {
		price += g.target.rowHeat(rows)
	}
	return g.target.price(plain) / price
}
