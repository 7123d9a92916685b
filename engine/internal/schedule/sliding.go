package schedule

import "hunch/internal/device"

// A target may keep its sliding layers in blocks of their own. A sequence holds only those that its next pass can see:
// from the window of its first unread token to the last token that the pass may write. Those that it leaves behind
// keep their keys, and so stay as cached prefixes until their room is needed.

// prefix is what a waiting sequence can take over from the pool.
type prefix struct {
	// tokens fill whole blocks of both kinds.
	tokens int
	// known tokens have their keys and values in the pool. They are more where a state is lacking.
	known int
	// Other sequences hold so many of those blocks.
	held, heldSliding int
}

// findPrefix returns the longest that has all of its full blocks, and at its end the sliding ones of the window, or a
// saved state.
func (s *Scheduler) findPrefix(seq *Sequence) (p prefix) {
	text, paging := seq.Text(), s.config.Paging
	found, held := seq.target.cached(s.pool, text, 0, seq.prompt.computeFrom(seq.length()))
	for p.tokens, p.held = found*paging.Tokens, held; paging.Slides() && p.tokens > 0; {
		first, end := paging.Seen(p.tokens, 0)
		if found, p.heldSliding = seq.sliding.cached(s.pool, text, first, p.tokens); first+found == end {
			_, p.held = seq.target.cached(s.pool, text, 0, p.tokens)
			break
		}
		// Every prefix from the missing block on would see it.
		p = prefix{tokens: (first + found) * paging.SlidingTokens / paging.Tokens * paging.Tokens}
	}
	if p.known = p.tokens; paging.Recurrent() {
		return s.findSaved(seq, p)
	}
	return p
}

func (s *Scheduler) adoptPrefix(seq *Sequence, p prefix) {
	seq.target.adopt(s.pool, seq.Text(), p.tokens)
	if c := &seq.sliding; s.config.Paging.Slides() && p.tokens > 0 {
		c.dropped, _ = s.config.Paging.Seen(p.tokens, 0)
		c.valid = c.dropped * c.blockTokens
		c.adopt(s.pool, seq.Text(), p.tokens)
	}
	if s.config.Paging.Recurrent() {
		s.adoptSaved(seq, p)
	}
}

// slidingReach is the length that the sliding blocks must hold before a pass, if the text will have so many tokens. A
// long prompt gets them chunk by chunk.
func (s *Scheduler) slidingReach(seq *Sequence, tokens int) int {
	if !s.config.Paging.Slides() {
		return 0
	}
	return min(tokens, seq.target.valid+s.config.TokenBudget)
}

// missing is the number of blocks that the target lacks for its next pass over a text of so many tokens.
func (s *Scheduler) missing(seq *Sequence, tokens int) int {
	return seq.target.missing(tokens) + seq.sliding.missing(s.slidingReach(seq, tokens)) +
		s.missingState(seq, tokens-seq.length())
}

// provide gives it those. The pool must have them.
func (s *Scheduler) provide(seq *Sequence, tokens int) {
	seq.target.grow(s.pool, tokens)
	seq.sliding.grow(s.pool, s.slidingReach(seq, tokens))
	s.provideState(seq, tokens-seq.length())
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
