package engine

import (
	"time"

	"hunch/engine/internal/governor"
)

// adaptivePolicy puts each step to the governor, and tells it what came of it.
type adaptivePolicy struct {
	bounds
	governor *governor.Governor

	candidates []governor.Candidate
	// The passes of the current step: the target's with and without its drafts, and the draft model's.
	target, plain governor.Pass
	draft         []governor.Pass
	copied        []int32
}

func (a *adaptivePolicy) chooseDrafts(s *scheduler, p *plan) {
	a.allow(s, p)
	if p.prefills() {
		// A prompt has taken the rows that are nearly free, and its first token would wait for the drafts.
		for i := range p.work {
			if w := &p.work[i]; w.allowed > 0 {
				w.reason = governor.Load
			}
		}
	} else {
		a.govern(s, p)
		grant(s, p)
	}
	a.measure(p)
}

func (a *adaptivePolicy) govern(s *scheduler, p *plan) {
	spare := s.spareBlocks()
	a.candidates = a.candidates[:0]
	for i := range p.work {
		a.candidates = append(a.candidates, a.candidate(&p.work[i], spare))
	}
	deepest := 0
	for i, choice := range a.governor.Choose(a.candidates, p.rows) {
		w := &p.work[i]
		if w.allowed == 0 {
			continue
		}
		if choice.Proposer == governor.Model {
			if blocks := w.catchUpBlocks(); blocks > spare {
				choice = governor.Choice{Reason: governor.Memory}
			} else {
				spare, deepest = spare-blocks, max(deepest, len(w.tokens))
			}
		}
		w.proposer, w.wanted, w.reason = choice.Proposer, choice.Length, choice.Reason
	}
	if deepest > 0 {
		p.draftRows = min(p.draftRows, governor.SteadyLag*len(p.work)+a.governor.CatchUpRows(deepest))
	}
}

func (a *adaptivePolicy) candidate(w *work, spareBlocks int) governor.Candidate {
	w.look()
	length := len(w.tokens)
	c := governor.Candidate{
		History: &w.history, Context: length, Produced: length - w.prompt, Left: w.limit - length, Endless: w.endless(),
		Match: w.match, ModelLength: a.modelLength(w), Lag: w.draftLag(), Barred: governor.Length,
	}
	if !a.hasModel() {
		c.Barred = governor.NoMatch
	} else if c.ModelLength > 0 && w.catchUpBlocks() > spareBlocks {
		c.ModelLength, c.Barred = 0, governor.Memory
	}
	return c
}

// catchUpBlocks is what the draft model lacks for a sequence that it has fallen behind on.
func (s *sequence) catchUpBlocks() int {
	if s.draft.blockTokens == 0 || s.draftLag() <= governor.SteadyLag && len(s.draft.blocks) > 0 {
		return 0
	}
	return s.draft.missing(len(s.tokens))
}

// measure notes the sizes of the step's passes.
func (a *adaptivePolicy) measure(p *plan) {
	a.target, a.plain, a.draft = governor.Pass{}, governor.Pass{}, a.draft[:0]
	for i := range p.work {
		w := &p.work[i]
		a.target.Add(w.target.valid, w.count+w.drafts)
		a.plain.Add(w.target.valid, w.count)
		if w.catchUp == 0 && !w.modelDrafts() {
			continue
		}
		for len(a.draft) < max(w.drafts, 1) {
			a.draft = append(a.draft, governor.Pass{})
		}
		a.draft[0].Add(w.draft.valid, max(w.catchUp, 1))
		for pass := 1; pass < w.drafts; pass++ {
			a.draft[pass].Add(len(w.tokens), 1)
		}
	}
}

func (a *adaptivePolicy) learn(p *plan, took StepTimes) time.Duration {
	emitted := 0
	for i := range p.work {
		w := &p.work[i]
		emitted += w.emitted
		if w.modelDrafts() {
			a.governor.Verified(&w.history, w.drafts, w.accepted)
		}
		if w.match.Length > 0 {
			a.compare(w)
		}
		if w.finish != "" && !w.endless() {
			a.governor.Finished(len(w.tokens) - w.prompt)
		}
	}
	a.governor.Timed(a.target, took.Score+took.Verify, a.draft, took.Propose)
	if a.target == a.plain && len(a.draft) == 0 {
		return took.total()
	}
	// Scaling the measured time by the governor's prices cancels whatever disturbed this step.
	plain := float64(took.Score+took.Verify) * a.governor.Ratio(a.plain, a.target)
	return time.Duration(plain * float64(emitted) / float64(len(p.work)))
}

// compare checks a step's tokens against what followed the match that it began with.
func (a *adaptivePolicy) compare(w *work) {
	before, count := len(w.tokens)-w.emitted, min(w.emitted, w.match.Drafts)
	a.copied = append(a.copied[:0], make([]int32, count)...)
	w.lookup.Propose(a.copied, w.tokens[:before])
	agreed := 0
	for agreed < count && a.copied[agreed] == w.tokens[before+agreed] {
		agreed++
	}
	a.governor.Compared(&w.history, w.match, count, agreed)
}
