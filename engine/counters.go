package engine

import "hunch/engine/internal/governor"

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

func (t *StepTimes) add(step StepTimes) {
	t.Propose += step.Propose
	t.Score += step.Score
	t.Verify += step.Verify
	t.Plain += step.Plain
}

func (u *Usage) count(w *work) {
	u.DraftTokens += w.drafts
	u.AcceptedTokens += w.accepted
	if w.proposer == governor.Prediction {
		used := min(w.accepted, w.emitted)
		u.AcceptedPredictionTokens += used
		u.RejectedPredictionTokens += w.drafts - used
	}
}

func (s *SpeculationStats) count(w *work) {
	s.CatchUpTokens += uint64(max(w.catchUp-governor.SteadyLag, 0))
	if w.drafts == 0 {
		// Only a decode has a reason.
		if counter := s.Undrafted.of(w.reason); counter != nil {
			*counter++
			s.Lengths[0]++
		}
		return
	}
	own := s.of(w.proposer)
	s.Lengths[w.drafts]++
	s.Drafts, own.Drafts = s.Drafts+1, own.Drafts+1
	s.DraftTokens, own.DraftTokens = s.DraftTokens+uint64(w.drafts), own.DraftTokens+uint64(w.drafts)
	s.AcceptedTokens, own.AcceptedTokens = s.AcceptedTokens+uint64(w.accepted), own.AcceptedTokens+uint64(w.accepted)
	s.EmittedTokens += uint64(w.emitted)
	for position := range w.accepted {
		s.AcceptedPerPosition[position]++
	}
	if w.accepted < w.drafts {
		s.RejectedDrafts, own.RejectedDrafts = s.RejectedDrafts+1, own.RejectedDrafts+1
	}
}

func (s *SpeculationStats) of(proposer governor.Proposer) *ProposerStats {
	return [...]*ProposerStats{
		governor.Model: &s.Model, governor.Lookup: &s.Lookup, governor.Prediction: &s.Prediction,
	}[proposer]
}

func (u *UndraftedStats) of(reason governor.Reason) *uint64 {
	return [...]*uint64{
		governor.Load: &u.Load, governor.LowAcceptance: &u.LowAcceptance, governor.Memory: &u.Memory,
		governor.Switch: &u.Switch, governor.NoMatch: &u.NoMatch, governor.Length: &u.Length,
		governor.CatchUp: &u.CatchUp, governor.Timing: &u.Timing,
	}[reason]
}
