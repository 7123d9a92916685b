package sampler

import (
	"hunch/internal/device"
	"hunch/internal/tokens"
)

// Run is one sequence's scored rows: one for each drafted token, then one for the token after them.
type Run struct {
	Source *Source
	Text   tokens.Text // what the first row follows
	Row    int         // the first of Drafts + 1 rows of the target's logits
	Slot   int         // the first of Drafts + 1 slots that get what the rows yield

	Drafts    int
	DraftSlot int // the first of the slots that hold the drafts
	// DraftRows[i] is the row of the drafter's logits that draft i was drawn from. It is nil for drafts that were
	// not drawn.
	DraftRows []int32
}

// Sampler verifies drafts by two rules, both exact in distribution. Under either, every row yields a token, and drafts
// are accepted for as long as they equal what their rows yield.
//
//   - Matching: a row yields the target's own draw, so the text does not depend on the drafts. It serves greedy and
//     seeded requests, and drafts that come with no distribution.
//   - Rejection: a draft is judged as a block, by the odds p/q of its tokens: see [device.Check]. No exact rule
//     accepts more of one draft.
type Sampler struct {
	device    device.Device
	adjuster  *Adjuster
	op        device.Sample
	synthetic *float64
}

// Config is what a [Sampler] works on.
type Config struct {
	Tokens      device.Buffer
	Logits      device.Logits
	DraftLogits device.Logits // zero unless a drafter draws its drafts
	// SyntheticAcceptance, if set, is the probability that replaces the verdict on each draft.
	SyntheticAcceptance *float64
}

// New returns a sampler.
func New(dev device.Device, config Config) *Sampler {
	return &Sampler{
		device:    dev,
		adjuster:  NewAdjuster(dev, config.Tokens, config.Logits),
		op:        device.Sample{Tokens: config.Tokens, Logits: config.Logits, DraftLogits: config.DraftLogits},
		synthetic: config.SyntheticAcceptance,
	}
}

// Adjust enqueues the runs' biases, penalties and bans, and the masks of those rows that have one. It reports whether
// that changes any logits.
func (s *Sampler) Adjust(runs []Run, masks []device.MaskRow) bool {
	for i := range runs {
		run := &runs[i]
		s.adjuster.Add(run.Source, run.Text, Rows{First: run.Row, Count: run.Drafts + 1, DraftSlot: run.DraftSlot})
	}
	adjusted := s.adjuster.Flush()
	if len(masks) > 0 {
		s.device.Mask(device.Mask{Logits: s.op.Logits, Rows: masks})
	}
	return adjusted || len(masks) > 0
}

// Sample enqueues the yield of every row.
func (s *Sampler) Sample(runs []Run) {
	if len(runs) == 0 {
		return
	}
	s.op.Draws, s.op.Checks = s.op.Draws[:0], s.op.Checks[:0]
	for _, run := range runs {
		for i := range run.Drafts + 1 {
			s.addRow(&run, i)
		}
		run.Source.steps++
	}
	s.device.Sample(s.op)
}

func (s *Sampler) addRow(run *Run, i int) {
	source, position := run.Source, run.Text.Len()+i
	draw := device.Draw{Row: int32(run.Row + i), Slot: int32(run.Slot + i), Filter: source.rules.filter}
	if source.matching || i >= len(run.DraftRows) {
		draw.Noise = source.at(position, forToken)
		s.op.Draws = append(s.op.Draws, draw)
		return
	}
	draw.Noise = source.fresh(position, forResidual)
	s.op.Checks = append(s.op.Checks, device.Check{
		Draw:      draw,
		DraftRow:  run.DraftRows[i],
		DraftSlot: int32(run.DraftSlot + i),
		Accept:    source.fresh(position, forAccept),
		Follows:   i > 0,
	})
}

// Verdict returns the accepted drafts and the target's token after them, as a part of slots, which is the host's
// copy of the token buffer after Sample. Any of them may be device.Invalid.
func (s *Sampler) Verdict(run Run, slots []int32) []int32 {
	drafts, yields := slots[run.DraftSlot:][:run.Drafts], slots[run.Slot:]
	accepted := 0
	if s.synthetic != nil {
		accepted = copy(yields, drafts[:s.syntheticAccepted(run)])
	} else {
		for accepted < len(drafts) && yields[accepted] == drafts[accepted] {
			accepted++
		}
	}
	return yields[:accepted+1]
}

func (s *Sampler) syntheticAccepted(run Run) int {
	for i := range run.Drafts {
		if float64(run.Source.at(run.Text.Len()+i, forSynthetic).Uniform(0)) >= *s.synthetic {
			return i
		}
	}
	return run.Drafts
}
