package schedule

import (
	"encoding/binary"
	"slices"

	"hunch/internal/device"
)

// With recurrent layers, a cached prefix must end where a state was saved. One is as large as thousands of tokens' keys
// and values, so a pass saves only where a later prompt is likely to part from its text:
//
//   - near the end of the prompt, for its other choices, and for a next turn that has dropped the reply's thinking;
//   - near the end of the output, for a next turn that has kept the reply;
//   - where the prompt parted from a cached text, which is the end of a shared system prompt or document.
//
// Nobody holds a saved state. Like any cached prefix it stays until its room is needed.

const (
	// openingTokens at the end of a prompt begin the reply, which a template may spell otherwise once that is history.
	openingTokens = 8
	// saveStride blocks lie between the saves of an output, and a fork must spare as many.
	saveStride = 4
)

// promptEnd is the position of a prompt's own save, or 0.
func (s *Scheduler) promptEnd(seq *Sequence) int {
	return max(len(seq.prompt.tokens)-openingTokens, 0) / s.config.Paging.Tokens * s.config.Paging.Tokens
}

// wantedSaves is ascending, apart from its zeros.
func (s *Scheduler) wantedSaves(seq *Sequence) (positions [device.MaxSaves]int) {
	stride := saveStride * s.config.Paging.Tokens
	positions[0], positions[1] = seq.recurrent.fork, s.promptEnd(seq)
	if latest := (seq.length() - 1) / stride * stride; latest >= len(seq.prompt.tokens) {
		positions[2] = latest
	}
	return positions
}

// stateKey names one block of the state at a position. Keys are hashes, so those that differ in a few bits are as
// unlikely to meet another.
func (seq *Sequence) stateKey(position, block int) prefixKey {
	key := seq.target.key(seq.Text(), position/seq.target.blockTokens-1)
	binary.LittleEndian.PutUint32(key[:], binary.LittleEndian.Uint32(key[:])^uint32(1+block))
	return key
}

// saved returns the blocks of the state at a position, or nil unless the pool has all.
func (s *Scheduler) saved(seq *Sequence, position int) (blocks []int32) {
	for i := 0; position > 0 && seq.target.chain != nil && i < s.config.Paging.State(); i++ {
		id, found := s.pool.byKey[seq.stateKey(position, i)]
		if !found {
			return nil
		}
		blocks = append(blocks, id)
	}
	return blocks
}

func (s *Scheduler) forgetSaved(seq *Sequence, position int) {
	for i := 0; position > 0 && i < s.config.Paging.State(); i++ {
		s.pool.unname(seq.stateKey(position, i))
	}
}

// refreshSaved makes a state outlast the blocks that lead to it, without which it would be the first to go.
func (s *Scheduler) refreshSaved(seq *Sequence, position int) {
	for _, id := range s.saved(seq, position) {
		s.pool.renew(id)
	}
}

// findSaved shortens a prefix to its last saved state.
func (s *Scheduler) findSaved(seq *Sequence, p prefix) prefix {
	for p.tokens > 0 && s.saved(seq, p.tokens) == nil {
		p.tokens -= s.config.Paging.Tokens
	}
	_, p.held = seq.target.cached(s.pool, seq.Text(), 0, p.tokens)
	return p
}

// adoptSaved starts a sequence's state. Where there is no room for a second, it takes the saved one for itself.
func (s *Scheduler) adoptSaved(seq *Sequence, p prefix) {
	t := &state{State: device.State{From: s.saved(seq, p.tokens)}}
	if seq.recurrent = t; p.known < s.promptEnd(seq) && p.known-p.tokens >= saveStride*s.config.Paging.Tokens {
		t.fork = p.known
	}
	for _, id := range t.From {
		s.pool.retain(id)
	}
	if len(t.From) > 0 && s.pool.blocks[t.From[0]].references == 1 &&
		s.pool.available()+s.pool.lent < s.missing(seq, seq.length()) {
		s.forgetSaved(seq, p.tokens)
		t.Blocks, t.From = t.From, nil
	}
}

// beingSaved reports whether a running sequence has yet to save a state that would spare seq some tokens.
func (s *Scheduler) beingSaved(seq, other *Sequence, p prefix) bool {
	if other.recurrent == nil {
		return false
	}
	wanted := s.wantedSaves(other)
	return slices.ContainsFunc(wanted[:], func(at int) bool {
		spares := at > max(p.tokens, other.target.valid) && at < seq.length()
		return spares && other.stateKey(at, 0) == seq.stateKey(at, 0)
	})
}

// planSaves takes blocks for the states that a work passes, if there are any to spare.
func (s *Scheduler) planSaves(w *Work) {
	t, size := w.recurrent, s.config.Paging.State()
	if t == nil || w.target.chain == nil {
		return
	}
	for _, at := range s.wantedSaves(w.Sequence) {
		passes := at > 0 && at >= w.Target.Start-t.Accepted && at <= w.Target.end()
		if passes && s.pool.targetRoom() >= size && s.saved(w.Sequence, at) == nil {
			t.Saves = append(t.Saves, device.Save{Position: at, Blocks: s.pool.fill(nil, size)})
		}
	}
}

// nameSaves offers what a pass has saved to other sequences. An output keeps only its latest.
func (s *Scheduler) nameSaves(seq *Sequence) {
	t := seq.recurrent
	for _, save := range t.Saves {
		if save.Position >= len(seq.prompt.tokens) {
			s.forgetSaved(seq, t.replied)
			t.replied = save.Position
		}
		s.forgetSaved(seq, save.Position) // what is left of an earlier copy
		for i, id := range save.Blocks {
			s.pool.name(id, seq.stateKey(save.Position, i))
		}
		s.pool.cut(save.Blocks, 0)
	}
	t.Saves = nil
}
