package engine

import (
	"hunch/engine/internal/governor"
	"hunch/engine/internal/schedule"
	"hunch/internal/device"
)

// trim does nothing unless the drafter has made spare tokens. Then it waits for their ratings, and has the policy say
// which the target verifies.
func (l *loop) trim(parts []part) error {
	s, spare := &l.speculation, false
	for i := range parts {
		spare = spare || parts[i].Drafts > parts[i].chosen
	}
	if !spare {
		return nil
	}
	if err := l.slots.Download(); err != nil {
		return err
	}
	s.drafts = s.drafts[:0]
	for i := range parts {
		if p := &parts[i]; p.rated > 0 {
			s.drafts = append(s.drafts, governor.Draft{
				History: &p.history, Ratings: s.readRatings(p, l.slots.Host()), Length: min(p.chosen, p.rated),
			})
		}
	}
	s.policy.Trim(s.drafts)
	s.wishes = s.wishes[:0]
	for i := range parts {
		if p := &parts[i]; p.rated > 0 {
			length := s.drafts[len(s.wishes)].Length
			p.reason, p.logitRows = governor.Load, p.logitRows[:length]
			s.wishes = append(s.wishes, schedule.Wish{Work: p.Work, Drafts: length})
		}
	}
	s.scheduler.Trim(s.wishes)
	return nil
}

// readRatings returns nil for a part that has none. Its result is valid until the next step.
func (s *speculation) readRatings(p *part, slots []int32) []float64 {
	if p.rated == 0 {
		return nil
	}
	first := len(s.ratings)
	for _, rating := range slots[p.ratingSlot():][:p.rated] {
		s.ratings = append(s.ratings, float64(rating)/device.Certain)
	}
	return s.ratings[first:]
}

// ratingSlot follows the drafts.
func (p *part) ratingSlot() int { return p.draftSlot + p.rated }
