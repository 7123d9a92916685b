package schedule

import (
	"cmp"
	"slices"

	"hunch/internal/device"
)

const (
	// caution is the quantile of its forecast that an output is given room for. Outputs do not all run long at once, so
	// the sum is far safer than that.
	caution = 0.75
	// A request gives way only while it has more than one in hogShare of the running sequences. Among more requests
	// than that, places come free soon enough without any work being lost.
	hogShare = 8
)

// admit starts the next waiting sequence, or makes way for it, and reports whether it did either. Nobody passes a
// sequence that does not fit, so a long prompt is never starved by short ones.
func (s *Scheduler) admit() bool {
	if len(s.queue) == 0 || len(s.running) > s.config.Sequences {
		return false
	}
	rows, crowded := s.config.TokenBudget, len(s.running) == s.config.Sequences
	for _, seq := range s.running {
		rows -= seq.unread()
	}
	if rows < 0 || rows == 0 && !crowded {
		return false
	}
	seq := s.next()
	if crowded && !s.mayDisplace(seq) {
		return false
	}
	text, reusable := seq.Text(), seq.prompt.computeFrom(seq.length())
	found, held := seq.target.cached(s.pool, text, reusable)
	if s.beingComputed(seq, found) {
		return false
	}
	if crowded || len(s.running) > 0 && !s.fits(seq, held) {
		if !s.mayDisplace(seq) {
			return false
		}
		s.sendBack(s.victim())
		return true
	}
	s.dequeue(seq)
	seq.request.running++
	s.running = append(s.running, seq)
	seq.target.adopt(s.pool, text, reusable)
	return s.grow(seq)
}

// next returns the first waiting sequence of the request that has the fewest running, and among equals of the oldest.
func (s *Scheduler) next() *Sequence {
	fewest := s.queue[0]
	for i := 1; i < len(s.queue) && fewest.running > 0; i++ {
		if s.queue[i].running < fewest.running {
			fewest = s.queue[i]
		}
	}
	return fewest.waiting[0]
}

// mayDisplace reports whether a request has so many places that it must give one to seq. The exchange leaves it with no
// fewer than seq's request, so it is never undone.
func (s *Scheduler) mayDisplace(seq *Sequence) bool {
	most := s.running[s.victim()].request.running
	return most >= seq.request.running+2 && most*hogShare > len(s.running)
}

// beingComputed reports whether this step fills the block that seq would compute first, or scores its prompt. Waiting a
// step for that is cheaper than doing it twice.
func (s *Scheduler) beingComputed(seq *Sequence, block int) bool {
	end := (block + 1) * s.config.BlockTokens
	for _, other := range s.running {
		switch {
		case seq.prompt.unscored > 0:
			if other.prompt == seq.prompt {
				return true
			}
		case seq.target.chain == nil || other.target.chain == nil:
		case other.target.valid < end && end < min(seq.length(), other.length()+1-other.target.ahead):
			if other.target.key(other.Text(), block) == seq.target.key(seq.Text(), block) {
				return true
			}
		}
	}
	return false
}

// future is what a sequence is expected to do with the target's blocks.
type future struct {
	// It lasts for steps more steps, after this one, and gains a token in each.
	steps int
	// It has room for slack more tokens, and holds own blocks alone.
	slack, own int
}

// fits reports whether the cache can hold seq beside the running sequences until all have ended, if their outputs are
// as long as expected. Others hold shared blocks of its text already.
func (s *Scheduler) fits(seq *Sequence, shared int) bool {
	size := s.config.BlockTokens
	blocks := device.BlocksFor(seq.length(), size)
	room := s.pool.available() + s.pool.lent - (blocks - shared)
	if s.full = room < 0; s.full {
		return false
	}
	own := future{s.remaining(seq, caution) - 1, blocks*size - seq.length(), blocks - shared}
	s.futures = append(s.futures[:0], own)
	for _, other := range s.running {
		slack := other.target.capacity() - other.length()
		s.futures = append(s.futures, future{s.remaining(other, caution) - 1, slack, other.ownBlocks(s.pool)})
	}
	return peakGrowth(s.futures, size) <= room
}

// peakGrowth bounds the blocks that some sequences will hold beyond those that they have. It counts on those that end
// early to free theirs.
func peakGrowth(futures []future, blockTokens int) (peak int) {
	slices.SortFunc(futures, func(a, b future) int { return cmp.Compare(b.steps, a.steps) })
	freed := 0
	for _, f := range futures {
		freed += f.own
	}
	// Use peaks just before an end. By the end of f, the futures up to it have each grown by f.steps and the rest are
	// gone.
	slack, final := 0, 0
	for i, f := range futures {
		freed, slack = freed-f.own, slack+f.slack
		final += device.BlocksFor(max(f.steps-f.slack, 0), blockTokens)
		grown := ((i+1)*(f.steps+blockTokens-1) - slack) / blockTokens
		peak = max(peak, min(grown, final)-freed)
	}
	return peak
}

// remaining is a quantile of the number of tokens that an output has still to gain.
func (s *Scheduler) remaining(seq *Sequence, quantile float64) int {
	left := seq.limit - seq.length()
	if seq.request.options.Endless {
		return left
	}
	return min(left, s.forecast.remaining(len(seq.output), quantile))
}
