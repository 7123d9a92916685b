package engine

import (
	"errors"

	"hunch/engine/internal/governor"
	"hunch/engine/internal/schedule"
	"hunch/proposer"
)

func newStats(longestDraft int) Stats {
	return Stats{Speculation: SpeculationStats{
		AcceptedPerPosition: make([]uint64, longestDraft),
		Lengths:             make([]uint64, longestDraft+1),
	}}
}

// set makes s a copy of from that shares no memory with it.
func (s *Stats) set(from Stats) {
	own := &s.Speculation
	from.Speculation.AcceptedPerPosition, from.Speculation.Lengths =
		append(own.AcceptedPerPosition[:0], from.Speculation.AcceptedPerPosition...),
		append(own.Lengths[:0], from.Speculation.Lengths...)
	*s = from
}

// delivered is what every figure counts of a run whose verdict had some tokens, of which the output kept some.
//
// The last token that was kept counts as the target's own, drafted or not. Where the output ended before the verdict
// did, the draft counts as if it had stopped there, so that what followed passes as neither accepted nor rejected.
func delivered(drafts, verdict, kept int, took StepTimes) Step {
	s := Step{kept, drafts, max(kept-1, 0), took.Propose, took.Score, took.Verify}
	if kept < verdict {
		s.Drafted = s.Accepted
	}
	return s
}

// countPrefix takes a choice's first part.
func (l *loop) countPrefix(p *part) {
	if l.prefixCaching {
		p.usage.CachedTokens = p.Target.Start
		l.stats.PrefixQueries += uint64(p.usage.PromptTokens)
		l.stats.PrefixHits += uint64(p.Target.Start)
	}
}

// account counts a step that has been committed.
func (l *loop) account(plan *schedule.Plan, parts []part) {
	l.stats.Steps++
	l.stats.Preemptions += uint64(plan.Preempted)
	l.stats.Time.add(l.took)
	for i := range parts {
		p := &parts[i]
		if !p.Yields || p.lacksMasks() {
			continue
		}
		if p.usage.count(p); p.job.trace {
			p.steps = append(p.steps, p.delivered)
		}
		if p.usage.CompletionTokens == 0 {
			l.stats.PromptTokens += uint64(p.usage.PromptTokens)
		}
		l.stats.GenerationTokens += uint64(p.delivered.Tokens)
		if l.countEnd(p); p.Decodes {
			l.stats.Speculation.count(p)
		}
	}
	if l.onStep != nil {
		l.onStep(l.describeStep(parts))
	}
}

func (l *loop) countEnd(p *part) {
	switch {
	case p.finish == FinishStop:
		l.stats.Finished.Stop++
	case p.finish == FinishLength:
		l.stats.Finished.Length++
	case errors.Is(p.failure, errNonFinite):
		l.stats.Finished.NonFinite++
		l.log.Error().Int("position", p.Text().Len()).Msg("a request failed on logits that are not finite")
	case p.failure != nil:
		l.stats.Finished.Error++
		if bug, ok := errors.AsType[*panicError](p.failure); ok {
			l.log.Error().Err(bug).Bytes("stack", bug.stack).Msg("a request failed")
		}
	}
}

func (t *StepTimes) add(step StepTimes) {
	t.Propose += step.Propose
	t.Score += step.Score
	t.Verify += step.Verify
	t.Plain += step.Plain
}

func (u *Usage) count(p *part) {
	d := p.delivered
	u.DraftTokens += d.Drafted
	u.AcceptedTokens += d.Accepted
	if p.origin == proposer.Prediction {
		u.AcceptedPredictionTokens += d.Accepted
		u.RejectedPredictionTokens += d.Drafted - d.Accepted
	}
}

func (s *SpeculationStats) count(p *part) {
	d := p.delivered
	s.CatchUpTokens += uint64(p.CatchUp)
	for len(s.Lengths) <= d.Drafted {
		s.Lengths, s.AcceptedPerPosition = append(s.Lengths, 0), append(s.AcceptedPerPosition, 0)
	}
	if s.Lengths[d.Drafted]++; d.Drafted == 0 {
		*s.Undrafted.of(p.undrafted())++
		return
	}
	own, drafted, accepted := s.of(p.origin), uint64(d.Drafted), uint64(d.Accepted)
	s.Drafts, own.Drafts = s.Drafts+1, own.Drafts+1
	s.DraftTokens, own.DraftTokens = s.DraftTokens+drafted, own.DraftTokens+drafted
	s.AcceptedTokens, own.AcceptedTokens = s.AcceptedTokens+accepted, own.AcceptedTokens+accepted
	s.EmittedTokens += uint64(d.Tokens)
	for position := range accepted {
		s.AcceptedPerPosition[position]++
	}
	if accepted < drafted {
		s.RejectedDrafts, own.RejectedDrafts = s.RejectedDrafts+1, own.RejectedDrafts+1
	}
}

// undrafted says why a decode counts no drafts.
func (p *part) undrafted() governor.Reason {
	if p.Drafts > 0 {
		return governor.Length
	}
	return [...]governor.Reason{
		0: p.reason, schedule.NoRows: governor.Load, schedule.StillLags: governor.CatchUp,
		schedule.NoBlocks: governor.Memory,
	}[p.Lacks]
}

func (s *SpeculationStats) of(origin proposer.Origin) *ProposerStats {
	return [...]*ProposerStats{
		proposer.Model: &s.Model, proposer.Lookup: &s.Lookup, proposer.Prediction: &s.Prediction,
		proposer.Grammar: &s.Grammar, proposer.Suffix: &s.Suffix,
	}[origin]
}

func (u *UndraftedStats) of(reason governor.Reason) *uint64 {
	return [...]*uint64{
		governor.Load: &u.Load, governor.LowAcceptance: &u.LowAcceptance, governor.Memory: &u.Memory,
		governor.Switch: &u.Switch, governor.NoMatch: &u.NoMatch, governor.Length: &u.Length,
		governor.CatchUp: &u.CatchUp, governor.Timing: &u.Timing,
	}[reason]
}
