// Package governor chooses, at every step, each sequence's proposer and draft length, so as to give the most tokens a
// second.
//
// It is a pure state machine: no clock, goroutine, device, I/O or randomness. Measured times and verdicts are its
// input. It never sees a token, and whether one is verified never depends on it, so no choice can bias the output.
package governor

import (
	"math"
	"time"

	"hunch/proposer"
)

// Policy decides what is drafted.
type Policy interface {
	// Choose returns a choice for each candidate, valid until the next call, and the most rows of the drafter's
	// first pass. It may change the candidates.
	Choose(step Step) (choices []Choice, drafterRows int)
	// Trim follows the drawing, if a choice had spare tokens. It changes the drafts' lengths, but not their sum.
	Trim(drafts []Draft)
	// Learn takes a result for each sequence of the step, and the times of the target's pass with verification and of
	// the drafter's passes. It returns what the same tokens would have taken without drafts, or 0 if it cannot tell.
	Learn(results []Result, scoring, drafting time.Duration) (plain time.Duration)
}

// Step is a step before its drafts are chosen.
type Step struct {
	Candidates []Candidate
	// Prompts is the rest of the target's pass.
	Prompts Pass
	// Rows is the most drafts that it has room for, and SpareBlocks what the drafter may take to catch up.
	Rows, SpareBlocks int
}

// Candidate is a sequence that is decoding.
type Candidate struct {
	History *History
	// Context is the number of its tokens. Produced of them are output, and Remaining more are expected.
	Context, Produced, Remaining int

	// Match is zero where no copier has anything to offer.
	Match Match
	// ModelLength is the longest draft that the drafter may give, after it has read the last Lag + Backlog tokens
	// into Blocks more blocks. A backlog comes with every accepted draft of one pass, and so is no catching up.
	ModelLength, Lag, Backlog, Blocks int
	// Barred says why ModelLength is 0. It is NoMatch if there is no drafter.
	Barred Reason
}

// Match is an occurrence elsewhere of a sequence's last tokens.
type Match struct {
	Origin proposer.Origin
	// Length tokens agree, and a draft of up to Drafts tokens can be copied from after them.
	Length, Drafts int
}

// Choice is a candidate's draft. If its Length is 0, it has a Reason, and no Origin unless tokens are Spare.
type Choice struct {
	Origin proposer.Origin
	Length int
	Reason Reason
	// The drafter is to make Spare more tokens, and to rate all if Rated, which spare ones are.
	Spare int
	Rated bool
}

// Reason says why a sequence has no draft.
type Reason uint8

// The reasons.
const (
	Load          Reason = iota + 1 // the draft would pay if the sequence ran alone
	LowAcceptance                   // it would not
	Memory                          // the cache has no room for it
	Switch                          // an operator or the request turned speculation off
	NoMatch                         // no copier found anything, and there is no drafter
	Length                          // too little output is left to repay it, or the context is too long
	CatchUp                         // the drafter is still reading the text
	Timing                          // a plain step is being timed
)

// Result is one sequence's part of a step that has been verified.
type Result struct {
	// History is nil unless the sequence was a candidate, with this Match.
	History *History
	Match   Match
	// The target read Known tokens after Cached ones, and the drafter DrafterKnown after DrafterCached.
	Cached, Known, DrafterCached, DrafterKnown int
	// Of Drafted tokens, Accepted passed verification. Emitted tokens reached the output.
	Drafted, Accepted, Emitted int
	// Ratings is as in [Draft], trimmed tokens included, or nil if there are none.
	Ratings []float64
	// Agreed of the emitted, from the first on, are what followed the match, whether or not it was drafted.
	Agreed int
}

// Fixed is the [Policy] that drafts the full length: with the drafter, or with the copiers if there is none.
type Fixed struct{ choices []Choice }

// Choose is for [Policy].
func (f *Fixed) Choose(step Step) (choices []Choice, drafterRows int) {
	f.choices = f.choices[:0]
	for i := range step.Candidates {
		c := &step.Candidates[i]
		choice := Choice{Reason: c.Barred}
		if c.ModelLength > 0 {
			choice = Choice{Origin: proposer.Model, Length: c.ModelLength}
		} else if c.Barred == NoMatch && c.Match.Drafts > 0 {
			choice = Choice{Origin: c.Match.Origin, Length: c.Match.Drafts}
		}
		f.choices = append(f.choices, choice)
	}
	return f.choices, math.MaxInt
}

// Trim is for [Policy].
func (*Fixed) Trim([]Draft) {}

// Learn is for [Policy].
func (*Fixed) Learn([]Result, time.Duration, time.Duration) time.Duration { return 0 }
