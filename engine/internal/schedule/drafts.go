package schedule

import (
	"cmp"

	"hunch/internal/device"
	"hunch/proposer"
)

// Room is what a decoding sequence could have drafted, if the step had no other.
type Room struct {
	// Longest is its longest draft, and FromDrafter the longest that the drafter can give.
	Longest, FromDrafter int
	// The drafter has Lag tokens to read first, and a Backlog of its own accepted drafts. If it has fallen behind, it
	// lacks Blocks for them.
	Lag, Backlog, Blocks int
	// Remaining is the median of the number of tokens that the output has still to gain.
	Remaining int
}

// Room describes a work that decodes. The drafter takes over what the prefix cache has of its text.
func (s *Scheduler) Room(w *Work) Room {
	length, d := w.length(), s.config.Drafter
	r := Room{Longest: max(min(s.config.DraftContext-length, w.limit-length-1), 0)}
	if d == nil || r.Longest == 0 || length >= s.drafterContext() || d.ReadsState && !w.hasState {
		return r
	}
	r.FromDrafter = min(r.Longest, s.drafterContext()-length, cmp.Or(d.Longest, r.Longest))
	r.Remaining = s.remaining(w.Sequence, 0.5)
	if w.draft.blockTokens > 0 {
		w.draft.adopt(s.pool, w.Text(), length-1)
		if w.lags() || len(w.draft.blocks) == 0 {
			r.Blocks = w.draft.missing(length)
		}
	}
	r.Backlog = min(w.backlog, w.draftLag()-1)
	r.Lag = w.draftLag() - r.Backlog
	return r
}

// drafterContext is the length from which the drafter has no use for a sequence.
func (s *Scheduler) drafterContext() int {
	if d := s.config.Drafter; d != nil && d.Context > 0 {
		return min(d.Context, s.config.DraftContext)
	}
	return s.config.DraftContext
}

// sizeOneDraft lets the drafter serve any one sequence, so that a long chat never loses its drafts to old prefixes.
func (s *Scheduler) sizeOneDraft() {
	longest := 0
	for _, seq := range s.running {
		longest = max(longest, min(seq.length(), s.drafterContext()))
	}
	if size := s.config.DraftBlockTokens; size > 0 {
		// The last block is for the drafts.
		s.pool.oneDraft = device.BlocksFor(longest, size) + 1
	}
}

// SpareBlocks is the number that the drafter may have and the target is not about to take back, before a catch-up has
// paid.
func (s *Scheduler) SpareBlocks() int {
	const soon = 64 // tokens
	if s.full || s.plan.Preempted > 0 {
		return 0
	}
	spare := s.pool.available()
	for _, seq := range s.running {
		length := min(seq.length()+soon, seq.limit)
		spare -= seq.target.missing(length) + max(s.config.Paging.SlidingBlocks(length, 1)-len(seq.sliding.blocks), 0)
	}
	return max(min(spare, s.pool.drafterRoom()), 0)
}

// Wish asks for some drafts, within the [Room] of a work: from the drafter, or else from a copier.
type Wish struct {
	Work        *Work
	Drafts      int
	FromDrafter bool
}

// Shortage is what kept a wish from getting any draft.
type Shortage uint8

// The shortages.
const (
	NoRows    Shortage = iota + 1 // the target's pass is full
	StillLags                     // the drafter has more to read than this step allows
	NoBlocks                      // the cache has no room
)

// Grant gives each wish as much as there is room for, and the drafter up to so many rows in its first pass. A long
// catch-up goes last, so that it cannot take those from sequences that are drafting already.
func (s *Scheduler) Grant(wishes []Wish, drafterRows int) {
	s.drafterRows = min(drafterRows, s.config.TokenBudget)
	for _, lagging := range []bool{false, true} {
		for _, wish := range wishes {
			if lagging == (wish.FromDrafter && wish.Work.lags()) {
				s.grant(wish)
			}
		}
	}
	s.plan.numberRows()
}

// Trim shortens drafts that have been granted, to what is now wished for them.
func (s *Scheduler) Trim(wishes []Wish) {
	for _, wish := range wishes {
		wish.Work.Drafts = min(wish.Work.Drafts, wish.Drafts)
	}
	s.plan.numberRows()
}

func (s *Scheduler) grant(wish Wish) {
	w, length := wish.Work, wish.Work.length()
	cached := wish.FromDrafter && w.draft.blockTokens > 0
	drafts := min(wish.Drafts, s.plan.Rows)
	for drafts > 0 && !s.hasBlocks(w, drafts, cached) {
		drafts--
	}
	switch lag := w.draftLag(); {
	case s.plan.Rows == 0:
		w.Lacks = NoRows
	case drafts == 0:
		// The drafter reads nothing unless there are blocks to reach the end.
		w.Lacks = NoBlocks
	case wish.FromDrafter:
		w.Drafter = Span{length - lag, min(lag, s.drafterRows)}
		if s.drafterRows -= w.Drafter.Count; w.Drafter.Count < lag {
			w.Lacks = StillLags
		} else if s.config.Drafter.OnePass {
			drafts = min(drafts, 1+s.drafterRows)
			s.drafterRows -= drafts - 1
		}
		w.CatchUp = max(w.Drafter.Count-proposer.SteadyLag-w.backlog, 0)
	}
	if w.Lacks == 0 {
		w.Drafts, s.plan.Rows = drafts, s.plan.Rows-drafts
	}
	if cached && w.Drafter.Count > 0 {
		w.draft.grow(s.pool, length+max(w.Drafts-1, 0))
	}
	s.provide(w.Sequence, length+w.Drafts)
}

func (s *Scheduler) hasBlocks(w *Work, drafts int, inDrafter bool) bool {
	borrowed := 0
	if inDrafter {
		borrowed = w.draft.missing(w.length() + drafts - 1)
	}
	needed := borrowed + s.missing(w.Sequence, w.length()+drafts) + s.stateMargin()
	return borrowed <= s.pool.drafterRoom() && needed <= s.pool.available()
}
