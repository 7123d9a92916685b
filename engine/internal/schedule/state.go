package schedule

import (
	"slices"

	"hunch/internal/device"
)

// A target with recurrent layers has one state for each running sequence, in blocks of the arena. Drafts stay pending,
// and the next pass folds in the accepted ones. The blocks for their inputs are held only until then.

// state is a sequence's. Its Pending is not kept.
type state struct {
	device.State
	// fork is where its prompt left a cached text that had no state there, and replied where its output was last saved.
	fork, replied int
}

// pending is the number of rows of a pass that yields, with so many drafts, which may have to be taken back.
func (s *Sequence) pending(drafts int) int {
	if s.request.options.Retries {
		return drafts + 1
	}
	return drafts
}

// stateBatch is the work's part of the target's pass, or nil without recurrent layers.
func (w *Work) stateBatch() *device.State {
	if w.recurrent == nil {
		return nil
	}
	t := w.recurrent.State
	if w.Yields {
		t.Pending = w.pending(w.Drafts)
	}
	return &t
}

// missingState is the number of blocks that a running sequence lacks for a pass with so many drafts.
func (s *Scheduler) missingState(seq *Sequence, drafts int) int {
	t, paging := seq.recurrent, &s.config.Paging
	if t == nil {
		return 0
	}
	return paging.State() - len(t.Blocks) + max(paging.Inputs(seq.pending(drafts))-len(t.Inputs), 0)
}

func (s *Scheduler) provideState(seq *Sequence, drafts int) {
	if t, paging := seq.recurrent, &s.config.Paging; t != nil {
		t.Blocks = s.pool.fill(t.Blocks, paging.State())
		t.Inputs = s.pool.fill(t.Inputs, paging.Inputs(seq.pending(drafts)))
	}
}

// stateMargin is what drafts must leave free. Their inputs cannot be taken back before the next pass, for which each
// sequence may need a block.
func (s *Scheduler) stateMargin() int {
	if !s.config.Paging.Recurrent() {
		return 0
	}
	return len(s.running)
}

// ownState counts the blocks of a sequence's state, running or not, that its end would free.
func (s *Scheduler) ownState(seq *Sequence) int {
	return s.config.Paging.State() + s.config.Paging.Inputs(seq.pending(0))
}

// settleState follows the target's pass, once its valid length is known.
func (s *Scheduler) settleState(w *Work) {
	t := w.recurrent
	if t == nil {
		return
	}
	if t.Accepted = 0; w.Yields {
		t.Accepted = w.target.valid - (w.Target.end() + w.Drafts - w.pending(w.Drafts))
	}
	t.From = s.pool.cut(t.From, 0)
	t.Inputs = s.pool.cut(t.Inputs, s.config.Paging.Inputs(max(t.Accepted, w.pending(0))))
	s.nameSaves(w.Sequence)
}

func (s *Scheduler) releaseState(seq *Sequence) {
	t := seq.recurrent
	if t == nil {
		return
	}
	for _, save := range t.Saves {
		s.pool.cut(save.Blocks, 0)
	}
	s.pool.cut(slices.Concat(t.Blocks, t.From, t.Inputs), 0)
	s.refreshSaved(seq, s.promptEnd(seq))
	s.refreshSaved(seq, t.replied)
	seq.recurrent = nil
}
