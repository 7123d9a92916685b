package schedule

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
	cached := s.findPrefix(seq)
	if s.beingComputed(seq, cached) {
		return false
	}
	if crowded || len(s.running) > 0 && !s.fits(seq, cached) {
		if !s.mayDisplace(seq) {
			return false
		}
		s.sendBack(s.victim())
		return true
	}
	s.dequeue(seq)
	seq.request.running++
	s.running = append(s.running, seq)
	s.adoptPrefix(seq, cached)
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

// beingComputed reports whether this step fills the first block that seq lacks, saves a state for it, or scores its
// prompt. Waiting a step for that is cheaper than doing it twice.
func (s *Scheduler) beingComputed(seq *Sequence, cached prefix) bool {
	block := cached.known / s.config.Paging.Tokens
	end := (block + 1) * s.config.Paging.Tokens
	for _, other := range s.running {
		switch {
		case seq.prompt.unscored > 0:
			if other.prompt == seq.prompt {
				return true
			}
		case seq.target.chain == nil || other.target.chain == nil:
		case s.beingSaved(seq, other, cached):
			return true
		case other.target.valid < end && end < min(seq.length(), other.length()+1-other.target.ahead):
			if other.target.key(other.Text(), block) == seq.target.key(seq.Text(), block) {
				return true
			}
		}
	}
	return false
}

// remaining is a quantile of the number of tokens that an output has still to gain.
func (s *Scheduler) remaining(seq *Sequence, quantile float64) int {
	left := seq.limit - seq.length()
	if seq.request.options.Endless {
		return left
	}
	return min(left, s.forecast.remaining(len(seq.output), quantile))
}
