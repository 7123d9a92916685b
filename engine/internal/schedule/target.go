package schedule

// These join the kinds of block that a target may have: for full layers, for sliding ones, and for a state.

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
