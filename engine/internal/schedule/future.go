package schedule

import (
	"cmp"
	"slices"

	"hunch/internal/device"
)

// future is what a sequence is expected to do with the target's blocks.
type future struct {
	// It lasts for steps more steps, after this one, and gains a token in each.
	steps         int
	full, sliding holding
}

// holding is a future's blocks of one kind.
type holding struct {
	// It has room for slack more tokens, holds own blocks alone, and by its end has growth more.
	slack, own, growth int
}

func newHolding(length, steps, own, blockTokens int) holding {
	blocks := device.BlocksFor(length, blockTokens)
	return holding{blocks*blockTokens - length, own, device.BlocksFor(length+steps, blockTokens) - blocks}
}

func (s *Scheduler) futureOf(seq *Sequence, own, ownSliding int) future {
	length, steps := seq.length(), s.remaining(seq, caution)-1
	return future{
		steps, newHolding(length, steps, own, s.config.Paging.Tokens), s.slidingFuture(length, steps, ownSliding),
	}
}

// fits reports whether the cache can hold seq beside the running sequences until all have ended, if their outputs are
// as long as expected.
func (s *Scheduler) fits(seq *Sequence, cached prefix) bool {
	own := device.BlocksFor(seq.length(), s.config.Paging.Tokens) - cached.held + s.ownState(seq)
	ownSliding := s.slidingToBegin(seq, cached)
	room := s.pool.available() + s.pool.lent - own - ownSliding
	if s.full = room < 0; s.full {
		return false
	}
	s.futures = append(s.futures[:0], s.futureOf(seq, own, ownSliding))
	for _, other := range s.running {
		s.futures = append(s.futures, s.futureOf(other, other.ownBlocks(s.pool)+s.ownState(other), s.ownSliding(other)))
	}
	return peakGrowth(s.futures, s.config.Paging) <= room
}

// peakGrowth bounds the blocks that some sequences will hold beyond those that they have. It counts on those that end
// early to free theirs.
func peakGrowth(futures []future, paging device.Paging) (peak int) {
	slices.SortFunc(futures, func(a, b future) int { return cmp.Compare(b.steps, a.steps) })
	freed := 0
	for _, f := range futures {
		freed += f.full.own + f.sliding.own
	}
	// Use peaks just before an end. By the end of f, the futures up to it have each grown by f.steps and the rest are
	// gone.
	var full, sliding holding
	for i, f := range futures {
		freed -= f.full.own + f.sliding.own
		grown := full.add(f.full, i+1, f.steps, paging.Tokens)
		if paging.Slides() {
			grown += sliding.add(f.sliding, i+1, f.steps, paging.SlidingTokens)
		}
		peak = max(peak, grown-freed)
	}
	return peak
}

// add makes h the sum of count holdings, and bounds their growth over some steps.
func (h *holding) add(next holding, count, steps, blockTokens int) int {
	h.slack, h.growth = h.slack+next.slack, h.growth+next.growth
	return min((count*(steps+blockTokens-1)-h.slack)/blockTokens, h.growth)
}
