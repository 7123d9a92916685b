package engine

import (
	"errors"
	"time"

	"hunch/engine/internal/schedule"
	"hunch/internal/grammar"
	"hunch/sampler"
	"hunch/scorer"
)

// part is one choice's share of a step: the scheduler's work for it, and what comes of that.
type part struct {
	*schedule.Work
	*choice
	draft

	// draftSlot is the slot after the known tokens that the target reads.
	draftSlot                int
	outputRanks, promptRanks scorer.Ticket
	// masks are those of its first scored rows, from firstLogitRow, if it has a format.
	masks         []grammar.Mask
	firstLogitRow int
	// delivered is what the step gave the output.
	delivered Step
}

// step adds tokens to every sequence that it can. But for trim, the device never waits for the host to learn a result
// before the end of verify.
func (l *loop) step() error {
	plan := l.scheduler.Schedule()
	parts := l.divide(plan)
	defer clear(parts)
	l.speculation.choose(plan, parts)
	l.device.Mark()
	l.propose(parts)
	if err := l.trim(parts); err != nil {
		return err
	}
	l.peekDrafts(parts)
	l.device.Mark()
	runs := l.score(parts)
	l.device.Mark()
	if err := l.verify(parts, runs); err != nil {
		return err
	}
	l.audience.show(parts, runs, l.slots.Host())
	l.commit(parts, runs)
	l.account(plan, parts)
	l.report()
	return nil
}

// divide gives each work its part.
func (l *loop) divide(plan *schedule.Plan) []part {
	l.parts = l.parts[:0]
	for i := range plan.Work {
		p := part{Work: &plan.Work[i], choice: plan.Work[i].Owner.(*choice)}
		if p.output == nil {
			p.begin()
			l.countPrefix(&p)
		}
		l.parts = append(l.parts, p)
	}
	return l.parts
}

// propose uploads the known tokens, and has the drafts put behind them.
func (l *loop) propose(parts []part) {
	l.slots.Reset()
	for i := range parts {
		p := &parts[i]
		text := p.Text()
		drafterSlot := l.slots.Put(text, p.Drafter.Start, p.Drafter.Count)
		// Where the drafter drafts, its tokens end with the one that the target reads.
		if !p.ByDrafter() {
			l.slots.Put(text, p.Target.Start, p.Target.Count)
		}
		p.draftSlot = l.slots.Reserve(p.Drafts)
		l.speculation.add(p, drafterSlot, l.slots.Host()[p.draftSlot:])
		l.slots.Reserve(p.rated)
		if !p.Yields {
			// In place of a yield, the token that follows the chunk: its log-probability may be wanted.
			l.slots.Put(text, p.Target.Start+p.Target.Count, 1)
		}
	}
	l.slots.Upload()
	l.speculation.propose()
}

// score enqueues the target's pass. It returns a run for each part that yields, in order.
func (l *loop) score(parts []part) []sampler.Run {
	l.scorer.Begin()
	l.runs = l.runs[:0]
	for i := range parts {
		p, scored := &parts[i], 0
		if p.Yields {
			scored = p.Drafts + 1
		}
		passRow, logitRow := l.scorer.Add(p.TargetBatch(p.draftSlot-p.Target.Count), scored)
		if l.wantPromptLogprobs(p, passRow); !p.Yields {
			continue
		}
		run := sampler.Run{
			Source: &p.source, Text: p.Text(), Row: logitRow, Slot: l.slots.Reserve(scored),
			Drafts: p.Drafts, DraftSlot: p.draftSlot, DraftRows: p.logitRows,
		}
		l.wantOutputLogprobs(p, run)
		l.runs = append(l.runs, run)
	}
	l.scorer.Score()
	return l.runs
}

// verify has every scored row yield a token, and waits for those and the drafts.
func (l *loop) verify(parts []part, runs []sampler.Run) error {
	masks, err := l.mask(parts, runs)
	if err != nil {
		return err
	}
	adjusted := l.sampler.Adjust(runs, masks)
	l.sampler.Sample(runs)
	l.scorer.Rank(adjusted)
	l.device.Mark()
	if err := l.slots.Download(); err != nil {
		return err
	}
	var laps [3]time.Duration
	err = errors.Join(l.device.Laps(laps[:]), l.scorer.Download())
	l.took = StepTimes{Propose: laps[0], Score: laps[1], Verify: laps[2]}
	return err
}

// commit adds the accepted drafts and the target's token after them to each output, for as long as that goes on.
func (l *loop) commit(parts []part, runs []sampler.Run) {
	for i := range parts {
		p := &parts[i]
		var verdict []int32
		if p.Yields {
			verdict, runs = l.sampler.Verdict(runs[0], l.slots.Host()), runs[1:]
			l.news = append(l.news, p.choice)
		}
		if p.lacksMasks() {
			verdict = nil
		}
		l.takePromptLogprobs(p)
		kept := verdict[:p.push(verdict)]
		l.takeOutputLogprobs(p, len(kept))
		l.speculation.observe(p, verdict, kept, l.slots.Host())
		p.delivered = delivered(p.Drafts, len(verdict), len(kept), l.took)
		l.scheduler.Advance(p.Work, kept, p.ended())
		l.speculation.remember(p)
	}
	l.took.Plain = l.speculation.learn(l.took)
}
