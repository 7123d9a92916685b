package engine

import (
	"errors"
	"time"

	"hunch/internal/device"
	"hunch/proposer"
	"hunch/sampler"
)

// step adds tokens to every sequence that it can. The host waits for the device once, in verify.
func (l *loop) step() error {
	plan := l.scheduler.schedule()
	l.policy.chooseDrafts(l.scheduler, plan)
	l.watch.Mark()
	l.propose(plan)
	l.watch.Mark()
	runs := l.score(plan)
	l.watch.Mark()
	if err := l.verify(plan, runs); err != nil {
		return err
	}
	l.commit(plan, runs)
	return nil
}

// slots is the step's one buffer of token ids, with its copy on the host. Each sequence has a stretch of it for the
// known tokens that a model is to read, followed by its drafts. What the scored rows yield comes after all those.
//
//	| known … drafts | known | known … drafts | yields | yields |
type slots struct {
	buffer device.Buffer
	host   []int32
	// draftRows[slot] is the row of the draft model's logits that the slot was drawn from.
	draftRows []int32
	// ends[i] is the slot after the known tokens that the target reads for work i.
	ends []int
	used int
}

// slotsFor bounds a step's slots: the target's rows, the draft model's first pass, and a yield for each row.
func slotsFor(tokenBudget int) int { return 3 * tokenBudget }

// put appends known tokens, and returns the slot after them.
func (s *slots) put(tokens []int32) int {
	s.used += copy(s.host[s.used:], tokens)
	return s.used
}

// reserve appends slots that are filled later, and returns the first.
func (s *slots) reserve(count int) int {
	s.used += count
	return s.used - count
}

// propose uploads the known tokens, and has the drafts put behind them.
func (l *loop) propose(p *plan) {
	s := &l.slots
	s.used, s.ends = 0, s.ends[:0]
	for i := range p.work {
		w := &p.work[i]
		if w.catchUp > 0 {
			end := s.put(w.tokens[w.draft.valid:][:w.catchUp])
			l.draft.Add(proposer.Job{
				Sequence: w.draft.batch(w.catchUp, end-w.catchUp),
				Rows:     s.draftRows[end:][:w.drafts],
				Source:   &w.source,
			})
		}
		// Where the draft model drafts, its tokens end with the one that the target reads.
		if !w.modelDrafts() || w.fromState {
			s.put(w.tokens[w.target.valid:][:w.count])
		}
		end := s.reserve(w.drafts)
		s.ends = append(s.ends, end)
		if !w.yields() {
			// In place of a yield, the token that follows the chunk: its log-probability may be wanted.
			s.put(w.tokens[w.target.valid+w.count:][:1])
		}
		if w.modelDrafts() && w.fromState {
			l.draft.Add(proposer.Job{
				Sequence: w.target.batch(1, end-1), State: w.state,
				Rows: s.draftRows[end:][:w.drafts], Source: &w.source,
			})
		} else if w.drafts > 0 && !w.modelDrafts() {
			w.lookup.Propose(s.host[end:][:w.drafts], w.tokens)
		}
	}
	l.device.Write(s.buffer, 0, device.Bytes(s.host[:s.used]))
	if l.draft != nil {
		l.draft.Propose()
	}
}

// score enqueues the target's pass. It returns a run for each work that yields, in order.
func (l *loop) score(p *plan) []sampler.Run {
	l.runs = l.runs[:0]
	for i := range p.work {
		w, end := &p.work[i], l.slots.ends[i]
		if !w.begun {
			l.begin(w.sequence)
		}
		batch := w.target.batch(w.count+w.drafts, end-w.count)
		if !w.yields() {
			l.scorer.Add(batch, 0)
			continue
		}
		run := sampler.Run{
			Source: &w.source, Position: len(w.tokens), Drafts: w.drafts, DraftSlot: end,
			Row: l.scorer.Add(batch, w.drafts+1), Slot: l.slots.reserve(w.drafts + 1),
		}
		if w.modelDrafts() {
			run.DraftRows = l.slots.draftRows[end:][:w.drafts]
		}
		l.runs = append(l.runs, run)
	}
	l.scorer.Score()
	return l.runs
}

// verify has every scored row yield a token, and waits for those and the drafts.
func (l *loop) verify(p *plan, runs []sampler.Run) error {
	adjusted := l.sampler.Adjust(runs)
	l.sampler.Sample(runs)
	l.rank(p, runs, adjusted)
	l.watch.Mark()
	if err := l.device.Read(device.Bytes(l.slots.host[:l.slots.used]), l.slots.buffer, 0); err != nil {
		return err
	}
	var laps [3]time.Duration
	err := errors.Join(l.watch.Laps(laps[:]), l.readRanks())
	l.took = StepTimes{Propose: laps[0], Score: laps[1], Verify: laps[2]}
	return err
}

// commit adds the verified tokens to their sequences, and reports them.
func (l *loop) commit(p *plan, runs []sampler.Run) {
	l.stats.Steps++
	l.stats.Preemptions += uint64(p.preempted)
	for i := range p.work {
		w := &p.work[i]
		if w.ranks.promptRows > 0 && !w.promptLogprobs.add(l.ranker.host[w.ranks.prompt:], w.ranks.promptRows) {
			w.spoiled = true
		}
		if w.yields() {
			l.extend(w, l.sampler.Verdict(runs[0], l.slots.host))
			w.state, w.hasState = l.scorer.PassRow(runs[0].Row+w.accepted), true
			runs = runs[1:]
		}
		if l.scheduler.advance(w); w.ended() {
			l.scheduler.remove(w.sequence)
		}
	}
	l.took.Plain = l.policy.learn(p, l.took)
	l.stats.Time.add(l.took)
	if l.onStep != nil {
		l.onStep(l.describeStep(p))
	}
	l.report()
}

// batch describes the next count tokens of the cache, whose ids begin at a slot.
func (c *pages) batch(count, slot int) device.Sequence {
	return device.Sequence{Start: c.valid, Count: count, Slot: slot, Blocks: c.blocks}
}
