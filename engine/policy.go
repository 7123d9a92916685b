package engine

// fixedPolicy chooses every draft length: the full one, wherever the scheduler has room.
type fixedPolicy struct {
	tokens int // 0 turns speculation off
	// context is the length that no draft may pass.
	context    int
	draftModel bool
}

// steadyLag is what a draft model lacks after a fully accepted draft: its last token and the target's own.
const steadyLag = 2

func (f fixedPolicy) chooseDrafts(s *scheduler, p *plan) {
	if f.tokens == 0 {
		return
	}
	// A long catch-up goes last, so that it cannot take the budget from sequences that are drafting already.
	for _, steady := range []bool{true, false} {
		for i := range p.work {
			if w := &p.work[i]; w.decoding() && steady == (w.draftLag() <= steadyLag) {
				f.choose(s, w)
			}
		}
	}
}

func (f fixedPolicy) choose(s *scheduler, w *work) {
	switch wanted := min(f.tokens, f.context-len(w.tokens)); {
	case wanted <= 0:
		s.dropDraft(w.sequence)
	case f.draftModel:
		s.grantModelDrafts(w, wanted)
	case w.lookup.Match(w.tokens) > 0:
		s.grantDrafts(w, wanted)
	}
}
