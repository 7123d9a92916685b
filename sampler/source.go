package sampler

import "hunch/internal/device"

// purpose separates the uses of noise at one position: sharing it between them would bias rejection sampling. Seeded
// output depends on these values.
type purpose uint64

const (
	forToken purpose = iota
	forDraft
	forAccept
	forResidual
	forSynthetic
)

// Source is how one choice's tokens are drawn. Under the matching rule a draw depends on the position and the text
// before it alone, not on the batch, on rejected drafts or on preemption.
type Source struct {
	rules *Rules
	noise device.Noise
	// matching is set where the text must not depend on the drafts.
	matching bool
	// steps counts the runs that have been sampled.
	steps uint64
}

// Seed is where a request's noise comes from.
type Seed struct {
	Value  uint64
	Choice int
	// Given is set if the caller chose Value, and so expects the same text again.
	Given bool
}

// Source returns the source of one choice.
func (r *Rules) Source(seed Seed) Source {
	return Source{
		rules: r, noise: device.Noise(seed.Value).With(uint64(seed.Choice)),
		matching: seed.Given || r.filter.Temperature == 0,
	}
}

// DraftDraw is how a drafter draws the token at a position. Under the matching rule it has the target's noise, so
// that like distributions give like tokens.
func (s *Source) DraftDraw(position int) (device.Filter, device.Noise) {
	if s.matching {
		return s.rules.filter, s.at(position, forToken)
	}
	return s.rules.filter, s.fresh(position, forDraft)
}

func (s *Source) at(position int, use purpose) device.Noise {
	return s.noise.With(uint64(position)).With(uint64(use))
}

// fresh is noise for rejection sampling, which no other step has. A block's verdict says something of the noise past
// it, so a position that is drafted again must not meet that again.
func (s *Source) fresh(position int, use purpose) device.Noise {
	return s.at(position, use).With(s.steps)
}
