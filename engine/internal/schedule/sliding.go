package schedule

import "hunch/internal/device"

// A target may keep its sliding layers in blocks of their own. A sequence holds only those that its next pass can see:
// from the window of its first unread token to the last token that the pass may write. Those that it leaves behind
// keep their keys, and so stay as cached prefixes until their room is needed.

// slidingReach is the length that the sliding blocks must hold before a pass, if the text will have so many tokens. A
// long prompt gets them chunk by chunk.
func (s *Scheduler) slidingReach(seq *Sequence, tokens int) int {
	if !s.config.Paging.Slides() {
		return 0
	}
	return min(tokens, seq.target.valid+s.config.TokenBudget)
}

// slide follows the target's pass. Only verified tokens move the window, so a rejected draft has cost no block.
func (s *Scheduler) slide(seq *Sequence) {
	c := &seq.sliding
	if !s.config.Paging.Slides() {
		return
	}
	c.extend(s.pool, seq.Text(), seq.target.valid)
	c.trim(s.pool, seq.length())
	for first, _ := s.config.Paging.Seen(c.valid, 0); c.dropped < first; c.dropped++ {
		s.pool.release(c.blocks[0])
		c.blocks = c.blocks[1:]
	}
}

// slidingFuture is for a sequence that will gain so many tokens, and holds own of its sliding blocks alone. Its growth
// ends when it has a window of its own.
func (s *Scheduler) slidingFuture(length, steps, own int) holding {
	paging := s.config.Paging
	if !paging.Slides() {
		return holding{}
	}
	h := newHolding(length, steps, own, paging.SlidingTokens)
	h.growth = min(h.growth, max(paging.SlidingBlocks(length+steps, 1)-own, 0))
	return h
}

// slidingToBegin is the most sliding blocks that a sequence takes from the pool while it reads its text.
func (s *Scheduler) slidingToBegin(seq *Sequence, p prefix) int {
	paging := s.config.Paging
	if !paging.Slides() {
		return 0
	}
	first, _ := paging.Seen(p.tokens, 0)
	all := device.BlocksFor(seq.length(), paging.SlidingTokens) - first - p.heldSliding
	return min(all, paging.SlidingBlocks(seq.length(), s.config.TokenBudget))
}

// ownSliding counts the sliding blocks that the end of a sequence would free.
func (s *Scheduler) ownSliding(seq *Sequence) (own int) {
	for _, id := range seq.sliding.blocks {
		if s.pool.blocks[id].references == 1 {
			own++
		}
	}
	return own
}
