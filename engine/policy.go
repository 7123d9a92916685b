package engine

import (
	"time"

	"hunch/engine/internal/governor"
)

// policy decides what is drafted. It chooses before anything of a step is drawn.
type policy interface {
	// chooseDrafts gives each decoding work its drafts, or the reason why it has none.
	chooseDrafts(s *scheduler, p *plan)
	// learn sees a step once its tokens are committed. It returns what the same tokens would have taken without
	// drafts, or 0 if it cannot tell.
	learn(p *plan, took StepTimes) time.Duration
}

// decision is what a policy made of a decoding work, and what came of it.
type decision struct {
	// allowed is the longest draft that the bounds leave, and match what lookup offers within it.
	allowed int
	match   governor.Match
	// The policy asked a proposer for wanted drafts. reason counts only if the work got none.
	proposer governor.Proposer
	wanted   int
	reason   governor.Reason
	// accepted drafts passed verification, and emitted tokens reached the output.
	accepted, emitted int
}

// bounds limit drafts under any policy.
type bounds struct {
	// No draft passes context, and none of the draft model's passes modelContext, which is 0 without one.
	context, modelContext int
	// stages is the longest draft of a speculator, and 0 without one.
	stages int
	// crowd, unless it is 0, is the number of running sequences from which nothing is drafted.
	crowd int
	// enabled reports the operator's switch.
	enabled func() bool
}

// allow sets the longest draft of each decoding work, with the reason where that is 0.
func (b bounds) allow(s *scheduler, p *plan) {
	enabled, crowded := b.enabled(), b.crowd > 0 && len(s.running) >= b.crowd
	for i := range p.work {
		w := &p.work[i]
		if !w.decoding() {
			continue
		}
		length := len(w.tokens)
		if length >= b.modelContext {
			s.dropDraft(w.sequence)
		}
		switch longest := min(w.longestDraft, b.context-length, w.limit-length-1); {
		case !enabled || w.longestDraft == 0:
			w.reason = governor.Switch
		case crowded:
			w.reason = governor.Load
		case longest <= 0:
			w.reason = governor.Length
		default:
			w.allowed = longest
			if length < b.modelContext {
				w.draft.adopt(s.pool, w.tokens)
			}
		}
	}
}

// hasModel reports whether there is a draft model or a speculator.
func (b bounds) hasModel() bool { return b.modelContext > 0 || b.stages > 0 }

// modelLength is the longest draft that w may have from it.
func (b bounds) modelLength(w *work) int {
	if b.stages > 0 && w.hasState {
		return min(w.allowed, b.stages)
	}
	return max(min(w.allowed, b.modelContext-len(w.tokens)), 0)
}

// look finds what lookup can offer w.
func (w *work) look() {
	if w.lookup == nil || w.allowed == 0 {
		return
	}
	defer w.contain()
	found := w.lookup.Match(w.tokens)
	w.match = governor.Match{Proposer: governor.Lookup, Length: found.Length, Drafts: min(found.Reach, w.allowed)}
	if found.Predicted {
		w.match.Proposer = governor.Prediction
	}
}

// grant gives each work as much of its choice as there is room for. A long catch-up goes last, so that it cannot take
// the budget from sequences that are drafting already.
func grant(s *scheduler, p *plan) {
	for _, lagging := range []bool{false, true} {
		for i := range p.work {
			w := &p.work[i]
			if w.wanted == 0 || lagging != (w.proposer == governor.Model && w.draftLag() > governor.SteadyLag) {
				continue
			}
			if w.proposer == governor.Model {
				s.grantModelDrafts(w, w.wanted)
			} else {
				s.grantDrafts(w, w.wanted)
			}
			switch {
			case w.drafts > 0:
			case p.rows == 0:
				w.reason = governor.Load
			case w.catchUp > 0 || w.proposer == governor.Model && p.draftRows == 0:
				w.reason = governor.CatchUp
			default:
				w.reason = governor.Memory
			}
		}
	}
}

// fixedPolicy drafts the full length with one proposer, wherever the scheduler has room.
type fixedPolicy struct{ bounds }

func (f fixedPolicy) chooseDrafts(s *scheduler, p *plan) {
	f.allow(s, p)
	for i := range p.work {
		w := &p.work[i]
		switch {
		case w.allowed == 0:
		case f.hasModel():
			w.proposer, w.wanted, w.reason = governor.Model, f.modelLength(w), governor.Length
		default:
			w.look()
			w.proposer, w.wanted, w.reason = w.match.Proposer, w.match.Drafts, governor.NoMatch
		}
	}
	grant(s, p)
}

func (fixedPolicy) learn(*plan, StepTimes) time.Duration { return 0 }
