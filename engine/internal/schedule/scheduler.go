// Package schedule decides which sequences run, and owns their texts and their blocks of the cache.
//
// It is a pure state machine: no clock, goroutine, device or I/O. A step is
//
//	Schedule → Room and Grant, for drafts → the passes → Advance, for each work
//
// The sequence that has run longest is never sent back to the queue, and any one sequence fits the cache, so every
// sequence ends. Speculation gets only the rows and blocks that no sequence needs.
package schedule

import (
	"cmp"
	"slices"

	"hunch/internal/device"
	"hunch/proposer"
)

// Config is what a scheduler divides.
type Config struct {
	// Sequences run at once, and one pass has up to TokenBudget rows, which is no fewer. Up to Drafts of them are
	// drafts.
	Sequences, TokenBudget, Drafts int
	// ScoredRows, if set, allows more drafts for as long as they and the sequences are no more than that.
	ScoredRows int
	// The arena has Blocks, each with the target's tokens by its Paging, or DraftBlockTokens of the drafter's.
	Blocks, DraftBlockTokens int
	Paging                   device.Paging
	// Drafter is nil if only copiers draft. No draft of any kind passes DraftContext.
	Drafter      *proposer.Needs
	DraftContext int
}

// Scheduler belongs to one goroutine.
type Scheduler struct {
	config   Config
	pool     *pool
	forecast forecast

	// running is in the order of admission. Only its last can be short of the end of its text, so a chunk of a prompt
	// never delays a decode.
	running []*Sequence
	// queue has the requests with waiting sequences, in the order of arrival.
	queue    []*Request
	waiting  int
	arrivals uint64

	plan Plan
	// drafterRows is what is left of the budget of the drafter's first pass.
	drafterRows int
	// full is set if a waiting sequence lacks the blocks even to begin.
	full    bool
	futures []future
}

// New returns an idle scheduler.
func New(config Config) *Scheduler { return &Scheduler{config: config, pool: newPool(config.Blocks)} }

// SetSequences changes Config.Sequences. Those that are running go on.
func (s *Scheduler) SetSequences(sequences int) {
	s.config.Sequences = min(sequences, s.config.TokenBudget)
}

// ForgetPrefixes keeps every block that has been computed so far from being found again. Running sequences go on.
func (s *Scheduler) ForgetPrefixes() { s.pool.forget() }

// Load counts the sequences that hold blocks, and those that are new or were sent back.
func (s *Scheduler) Load() (running, waiting int) { return len(s.running), s.waiting }

// Idle reports whether there are neither.
func (s *Scheduler) Idle() bool { return len(s.running)+s.waiting == 0 }

// CacheUsage is the share of the blocks that the target holds. The drafter's are lent, and do not count.
func (s *Scheduler) CacheUsage() float64 {
	return float64(s.pool.held-s.pool.lent) / float64(s.config.Blocks)
}

// Sequences lists the running sequences, and then the waiting ones.
func (s *Scheduler) Sequences() []*Sequence {
	all := slices.Clone(s.running)
	for _, r := range s.queue {
		all = append(all, r.waiting...)
	}
	return all
}

// Add queues a request that has sequences.
func (s *Scheduler) Add(r *Request) {
	s.arrivals++
	r.arrival, s.queue, s.waiting = s.arrivals, append(s.queue, r), s.waiting+len(r.waiting)
	for _, seq := range r.waiting {
		seq.target = pages{blockTokens: s.config.Paging.Tokens, owner: target}
		seq.sliding = pages{blockTokens: s.config.Paging.SlidingTokens, owner: sliding}
		if d := s.config.Drafter; d != nil && d.ObservedBytes > 0 {
			seq.target.ahead = 1
		}
		seq.draft = pages{blockTokens: s.config.DraftBlockTokens, owner: drafter}
		if r.options.Salt != nil {
			seq.target.chain = &chain{salt: &r.salt, prompt: &seq.prompt.targetKeys}
			seq.draft.chain = &chain{salt: &r.salt, prompt: &seq.prompt.draftKeys}
			if s.config.Paging.Slides() {
				seq.sliding.chain = &chain{salt: &r.salt, prompt: &seq.prompt.slidingKeys}
			}
		}
	}
}

// Remove forgets a sequence, running or waiting, and frees its blocks.
func (s *Scheduler) Remove(seq *Sequence) {
	if i := slices.Index(s.running, seq); i >= 0 {
		s.stop(i)
	} else {
		s.dequeue(seq)
	}
	seq.target, seq.sliding, seq.draft = pages{}, pages{}, pages{}
}

func (s *Scheduler) stop(i int) {
	seq := s.running[i]
	seq.sliding.trim(s.pool, 0)
	seq.target.trim(s.pool, 0)
	seq.draft.trim(s.pool, 0)
	s.releaseState(seq)
	seq.hasState, seq.backlog = false, 0
	seq.request.running--
	s.running = slices.Delete(s.running, i, i+1)
}

func (s *Scheduler) place(r *Request) (i int, queued bool) {
	return slices.BinarySearchFunc(s.queue, r, func(a, b *Request) int { return cmp.Compare(a.arrival, b.arrival) })
}

func (s *Scheduler) dequeue(seq *Sequence) {
	r := seq.request
	// It is nearly always the first, so those before it move up, not those after it.
	copy(r.waiting[1:], r.waiting[:slices.Index(r.waiting, seq)])
	r.waiting[0], r.waiting, s.waiting = nil, r.waiting[1:], s.waiting-1
	if len(r.waiting) == 0 {
		i, _ := s.place(r)
		s.queue = slices.Delete(s.queue, i, i+1)
	}
}

// sendBack makes a running sequence the next of its request. It keeps its text, and recomputes the cache of it.
func (s *Scheduler) sendBack(i int) {
	seq, r := s.running[i], s.running[i].request
	s.stop(i)
	r.waiting, s.waiting = slices.Insert(r.waiting, 0, seq), s.waiting+1
	if i, queued := s.place(r); !queued {
		s.queue = slices.Insert(s.queue, i, r)
	}
}

// victim returns the place of the newest running sequence of the request that has the most.
func (s *Scheduler) victim() (place int) {
	for i, seq := range s.running {
		if seq.request.running >= s.running[place].request.running {
			place = i
		}
	}
	return place
}

// Schedule plans a step without drafts. The plan is valid until the next call, and empty only if the scheduler is idle.
func (s *Scheduler) Schedule() *Plan {
	clear(s.plan.Work)
	s.plan, s.full = Plan{Work: s.plan.Work[:0]}, false
	s.sizeOneDraft()
	s.growRunning()
	for admitted := s.plan.Preempted == 0; admitted; {
		admitted = s.admit()
	}
	rows := s.config.TokenBudget
	for _, seq := range s.running {
		w := newWork(seq, rows)
		s.planSaves(&w)
		s.plan.Work, rows = append(s.plan.Work, w), rows-w.Target.Count
	}
	s.plan.Rows = min(rows, max(s.config.Drafts, s.config.ScoredRows-len(s.plan.Work)))
	s.plan.numberRows()
	return &s.plan
}

// growRunning gives each running sequence the blocks for its text, and preempts where the forecast has failed.
func (s *Scheduler) growRunning() {
	for i := 0; i < len(s.running); {
		if s.grow(s.running[i]) {
			i++
			continue
		}
		victim := s.victim()
		s.sendBack(victim)
		if s.plan.Preempted++; victim < i {
			i--
		}
	}
}

// grow reports whether seq could be given the target's blocks for its text. It takes back the drafter's if need be,
// those of the newest sequences first.
func (s *Scheduler) grow(seq *Sequence) bool {
	needed := s.missing(seq, seq.length())
	for i := len(s.running) - 1; i >= 0 && s.pool.targetRoom() < needed; i-- {
		for draft := &s.running[i].draft; len(draft.blocks) > 0 && s.pool.targetRoom() < needed; {
			draft.trim(s.pool, draft.capacity()-draft.blockTokens)
		}
	}
	if s.pool.targetRoom() < needed {
		return false
	}
	s.provide(seq, seq.length())
	return true
}

// Advance records that a work ran, and gave its output some tokens: none, or its accepted drafts and one more. It
// frees what only rejected drafts used, and forgets a sequence whose output has ended.
func (s *Scheduler) Advance(w *Work, tokens []int32, ended bool) {
	w.output = append(w.output, tokens...)
	w.prompt.unscored -= w.Unscored.Count
	if w.hasState = len(tokens) > 0; w.hasState {
		w.state = int32(w.firstRow + w.Target.Count - 1 + len(tokens) - 1)
	}
	// Each model read known tokens and then drafts. They were right up to the newest token, which neither has read.
	text, length := w.Text(), w.length()
	w.target.extend(s.pool, text, min(w.Target.end()+w.Drafts, length-1))
	w.target.trim(s.pool, length)
	s.slide(w.Sequence)
	s.settleState(w)
	if w.backlog = 0; w.Drafter.Count > 0 && w.draft.blockTokens > 0 {
		// The drafter never reads its last draft, and in one pass it reads none.
		read := max(w.Drafts-1, 0)
		if s.config.Drafter.OnePass {
			read, w.backlog = 0, max(len(tokens)-proposer.SteadyLag, 0)
		}
		w.draft.extend(s.pool, text, min(w.Drafter.end()+read, length-1))
		w.draft.trim(s.pool, length)
	}
	if length >= s.drafterContext() {
		w.draft.trim(s.pool, 0)
	}
	if ended {
		if !w.request.options.Endless {
			s.forecast.add(len(w.output))
		}
		s.Remove(w.Sequence)
	}
}
