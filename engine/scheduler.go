package engine

import "slices"

// sequence is a request's text and its place in the caches.
type sequence struct {
	// tokens is the prompt, then the output. The last of them is never in a cache: its row yields the next token.
	tokens []int32
	prompt int
	// limit is the length at which the output ends.
	limit         int
	target, draft pages
	// uncached is set if the target must compute every token of the prompt, whatever the prefix cache has.
	uncached bool
	// state is the row of the target's latest pass that yielded the last token, if hasState is set.
	state    int32
	hasState bool

	// The scheduler never looks at this.
	*request
}

// unread is the number of tokens that the target has yet to read.
func (s *sequence) unread() int { return len(s.tokens) - s.target.valid }

// draftLag is the number of tokens that the draft model has to read before it can draft.
// A speculator, which has no cache, reads only the last.
func (s *sequence) draftLag() int {
	if s.draft.blockTokens == 0 {
		return 1
	}
	return len(s.tokens) - s.draft.valid
}

// decoding reports whether the prompt is read and answered, and nothing is left to recompute.
func (s *sequence) decoding() bool { return len(s.tokens) > s.prompt && s.unread() == 1 }

// work is one sequence's part of a step.
type work struct {
	*sequence
	// count known tokens go through the target, from target.valid on, and after them drafts drafted ones.
	count, drafts int
	// catchUp known tokens go through the draft model, from draft.valid on. Where it drafts, they are all it lacks.
	catchUp int
	// fromState is set if the drafts are a speculator's.
	fromState bool

	// The scheduler never looks at these.
	decision
	ranks ranking
}

// yields reports whether the step reaches the end of the known tokens, and so adds to them.
func (w *work) yields() bool { return w.count == w.unread() }

// modelDrafts reports whether the drafts are the draft model's or the speculator's.
func (w *work) modelDrafts() bool { return w.drafts > 0 && (w.catchUp > 0 || w.fromState) }

// plan is the work of one step, oldest sequence first.
type plan struct {
	work []work
	// rows and draftRows are what is left of the token budget, for the target's pass and the draft model's first.
	rows, draftRows int
	preempted       int
}

// prefills reports whether any work is not a decode.
func (p *plan) prefills() bool {
	for i := range p.work {
		if !p.work[i].decoding() {
			return true
		}
	}
	return false
}

type schedulerConfig struct {
	sequences, tokenBudget                int
	blocks, blockTokens, draftBlockTokens int
}

// scheduler decides who runs and owns the cache blocks. It is a pure state machine: no clock, goroutine, device or I/O.
//
// Service is first come, first served: running followed by waiting is always the order of arrival. The oldest sequence
// is never preempted, because any one sequence fits the pool, so every sequence ends. Speculation gets only the rows
// and blocks that no sequence needs.
type scheduler struct {
	schedulerConfig
	pool             *pool
	running, waiting []*sequence
	plan             plan
	// full is set if the plan left a sequence waiting for blocks.
	full bool
}

func newScheduler(config schedulerConfig) *scheduler {
	return &scheduler{schedulerConfig: config, pool: newPool(config.blocks)}
}

func (s *scheduler) idle() bool { return len(s.running)+len(s.waiting) == 0 }

func (s *scheduler) add(seq *sequence) {
	seq.target.blockTokens, seq.draft.blockTokens = s.blockTokens, s.draftBlockTokens
	seq.draft.draft = true
	s.waiting = append(s.waiting, seq)
}

// remove forgets a sequence, running or waiting, and frees its blocks.
func (s *scheduler) remove(seq *sequence) {
	seq.target.trim(s.pool, 0)
	seq.hasState = false
	s.dropDraft(seq)
	if i := slices.Index(s.running, seq); i >= 0 {
		s.running = slices.Delete(s.running, i, i+1)
	} else if i := slices.Index(s.waiting, seq); i >= 0 {
		s.waiting = slices.Delete(s.waiting, i, i+1)
	}
}

// schedule plans a step without drafts. The plan is valid until the next call, and empty only if the scheduler is idle.
func (s *scheduler) schedule() *plan {
	clear(s.plan.work)
	s.full = false
	s.plan = plan{work: s.plan.work[:0], rows: s.tokenBudget, draftRows: s.tokenBudget}
	// Only the newest running sequence can be short of the end of its prompt, so a chunk never delays a decode.
	for i := 0; s.plan.rows > 0 && (i < len(s.running) || s.admit()); i++ {
		seq := s.running[i]
		if !s.makeRoom(seq) {
			break
		}
		count := min(seq.unread(), s.plan.rows)
		s.plan.rows -= count
		s.plan.work = append(s.plan.work, work{sequence: seq, count: count})
	}
	return &s.plan
}

// admit starts the first waiting sequence if all its known tokens fit. None of its chunks is then computed in vain
// for want of blocks for the next.
func (s *scheduler) admit() bool {
	if len(s.waiting) == 0 || len(s.running) >= s.sequences || s.plan.preempted > 0 {
		return false
	}
	seq, found, held := s.waiting[0], 0, 0
	if !seq.uncached {
		found, held = seq.target.cached(s.pool, seq.tokens)
	}
	s.full = seq.target.missing(len(seq.tokens))-held > s.pool.available()+s.pool.lent
	if s.full || !seq.uncached && s.plan.computing(seq, found) {
		return false
	}
	if found > 0 {
		seq.target.adopt(s.pool, seq.tokens)
	}
	s.waiting[0] = nil
	s.waiting, s.running = s.waiting[1:], append(s.running, seq)
	return true
}

// makeRoom gives seq the target blocks for its known tokens: free ones, then the draft model's, then those of the
// newest sequences. It fails if seq itself had to go.
func (s *scheduler) makeRoom(seq *sequence) bool {
	needed := seq.target.missing(len(seq.tokens))
	for i := len(s.running) - 1; i >= 0 && s.pool.available() < needed; i-- {
		for draft := &s.running[i].draft; len(draft.blocks) > 0 && s.pool.available() < needed; {
			draft.trim(s.pool, draft.capacity()-draft.blockTokens)
		}
	}
	for s.pool.available() < needed {
		if s.preemptNewest() == seq {
			return false
		}
	}
	seq.target.grow(s.pool, len(seq.tokens))
	return true
}

// preemptNewest sends a sequence back to the head of the queue. It keeps its tokens, and recomputes their cache.
func (s *scheduler) preemptNewest() *sequence {
	seq := s.running[len(s.running)-1]
	s.remove(seq)
	s.waiting = slices.Insert(s.waiting, 0, seq)
	s.plan.preempted++
	return seq
}

// spareBlocks is the number of free blocks that the target is not about to take, and so would not take back from the
// draft model before a catch-up had paid.
func (s *scheduler) spareBlocks() int {
	const soon = 64 // tokens
	if s.full || s.plan.preempted > 0 {
		return 0
	}
	spare := s.pool.available()
	for _, seq := range s.running {
		spare -= seq.target.missing(min(len(seq.tokens)+soon, seq.limit))
	}
	return max(spare, 0)
}

// dropDraft frees the draft model's cache of a sequence.
func (s *scheduler) dropDraft(seq *sequence) { seq.draft.trim(s.pool, 0) }

// grantDrafts gives w up to the wanted number of drafts that need no draft model.
func (s *scheduler) grantDrafts(w *work, wanted int) {
	w.drafts = s.draftRoom(w, wanted)
	w.target.grow(s.pool, len(w.tokens)+w.drafts)
	s.plan.rows -= w.drafts
}

// grantModelDrafts gives w up to the wanted number of drafts from the draft model. If that lags by more than its
// budget, it reads a chunk instead. It reads nothing unless there are blocks to reach the end. A speculator has no
// blocks, and nothing to read.
func (s *scheduler) grantModelDrafts(w *work, wanted int) {
	if w.fromState = s.draftBlockTokens == 0; w.fromState {
		s.grantDrafts(w, wanted)
		return
	}
	drafts, length := s.draftRoom(w, wanted), len(w.tokens)
	// The draft model never reads its last draft.
	for drafts > 0 && w.target.missing(length+drafts)+w.draft.missing(length+drafts-1) > s.pool.available() {
		drafts--
	}
	if drafts == 0 || s.plan.draftRows == 0 {
		return
	}
	w.catchUp = min(w.draftLag(), s.plan.draftRows)
	s.plan.draftRows -= w.catchUp
	if w.catchUp < w.draftLag() {
		w.draft.grow(s.pool, length)
		return
	}
	w.draft.grow(s.pool, length+drafts-1)
	s.grantDrafts(w, drafts)
}

// draftRoom lowers a draft length to what the output's limit, the token budget and the free blocks allow.
func (s *scheduler) draftRoom(w *work, wanted int) int {
	if !w.decoding() {
		return 0
	}
	length := len(w.tokens)
	space := w.target.capacity() + s.pool.available()*s.blockTokens
	return min(wanted, w.limit-length-1, s.plan.rows, space-length)
}

// advance records that w ran, once the tokens that it yielded have been appended. It frees what only rejected drafts
// used.
func (s *scheduler) advance(w *work) {
	// Each model read known tokens and then drafts. They were right up to the newest token, which neither has read.
	right := len(w.tokens) - 1
	w.target.extend(s.pool, w.tokens, min(w.target.valid+w.count+w.drafts, right))
	w.target.trim(s.pool, len(w.tokens))
	if w.catchUp > 0 {
		w.draft.extend(s.pool, w.tokens, min(w.draft.valid+w.catchUp+max(w.drafts-1, 0), right))
		w.draft.trim(s.pool, len(w.tokens))
	}
}
