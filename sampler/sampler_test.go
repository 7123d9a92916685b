package sampler

import (
	"errors"
	"math"
	"slices"
	"testing"

	"hunch/internal/device"
	"hunch/internal/tokens"
)

func TestSettingsBecomeAFilter(t *testing.T) {
	greedy := device.Filter{TopP: 1}
	for settings, want := range map[Settings]device.Filter{
		{0.5, 40, 0.75, 0.25}:       {Temperature: 0.5, TopK: 40, TopP: 0.75, MinP: 0.25},
		{1, -1, 1, 0}:               {Temperature: 1, TopP: 1},
		{0, 40, 0.5, 0.5}:           greedy,
		{1e-30, 0, 1, 0}:            greedy,
		{1.5, 1, 1, 0}:              greedy,
		{1e300, 1 << 40, 1e-300, 1}: {Temperature: 1e20, TopK: math.MaxInt32, TopP: 1e-9, MinP: 1},
	} {
		if got, err := settings.Filter(); err != nil || got != want {
			t.Errorf("%+v gives %+v and %v, want %+v", settings, got, err, want)
		}
	}
}

func TestBadSettingsNameTheirField(t *testing.T) {
	nan := math.NaN()
	for field, cases := range map[string][]Settings{
		"temperature": {{-1, 0, 1, 0}, {nan, 0, 1, 0}, {math.Inf(1), 0, 1, 0}},
		"top_k":       {{1, -2, 1, 0}},
		"top_p":       {{1, 0, 0, 0}, {1, 0, 1.01, 0}, {0, 0, nan, 0}},
		"min_p":       {{1, 0, 1, -0.1}, {1, 0, 1, 1.01}, {1, 0, 1, nan}},
	} {
		for _, settings := range cases {
			_, err := settings.Filter()
			if bad, ok := errors.AsType[*SettingError](err); !ok || bad.Field != field {
				t.Errorf("%+v gives %v, not an error of %s", settings, err, field)
			}
		}
	}
}

// recorder keeps the last Sample.
type recorder struct {
	device.Device
	op device.Sample
}

func (r *recorder) Sample(op device.Sample) { r.op = op }

var warm = device.Filter{Temperature: 1, TopP: 1}

func newSource(filter device.Filter, seed Seed) Source { return (&Rules{filter: filter}).Source(seed) }

func textOf(length int) tokens.Text { return tokens.Text{Prompt: make([]int32, length)} }

func TestEachRequestGetsItsRule(t *testing.T) {
	drawn := []int32{7, 9}
	for name, c := range map[string]struct {
		source    Source
		draftRows []int32
		checks    int
	}{
		"sampled, from a model": {newSource(warm, Seed{Value: 1}), drawn, 2},
		"sampled, from lookup":  {newSource(warm, Seed{Value: 1}), nil, 0},
		"seeded":                {newSource(warm, Seed{Given: true}), drawn, 0},
		"greedy":                {newSource(device.Filter{TopP: 1}, Seed{Value: 1}), drawn, 0},
	} {
		var dev recorder
		New(&dev, Config{}).Sample([]Run{
			{Source: &c.source, Text: textOf(5), Row: 10, Slot: 20, Drafts: 2, DraftSlot: 30, DraftRows: c.draftRows},
		})
		if len(dev.op.Checks) != c.checks || len(dev.op.Draws) != 3-c.checks {
			t.Fatalf("%s: %+v", name, dev.op)
		}
		var rows []device.Draw
		for i, check := range dev.op.Checks {
			if rows = append(rows, check.Draw); check.DraftRow != drawn[i] || check.DraftSlot != int32(30+i) {
				t.Errorf("%s: check %d is %+v", name, i, check)
			}
		}
		for i, draw := range append(rows, dev.op.Draws...) {
			if draw.Row != int32(10+i) || draw.Slot != int32(20+i) || draw.Filter != c.source.rules.filter {
				t.Errorf("%s: row %d is %+v", name, i, draw)
			}
		}
	}
}

func TestRejectionSamplingSharesNoNoise(t *testing.T) {
	var dev recorder
	source := newSource(warm, Seed{Value: 1})
	drafting := source
	New(&dev, Config{}).Sample([]Run{{Source: &source, Text: textOf(5), Drafts: 3, DraftRows: make([]int32, 3)}})
	streams := []device.Noise{dev.op.Draws[0].Noise}
	for i, check := range dev.op.Checks {
		_, draft := drafting.DraftDraw(5 + i)
		streams = append(streams, draft, check.Accept, check.Noise)
	}
	if slices.Sort(streams); len(slices.Compact(streams)) != 10 {
		t.Errorf("two draws have one stream: %v", streams)
	}
}

func TestUnderMatchingAPositionHasOneNoise(t *testing.T) {
	source := newSource(warm, Seed{Given: true})
	_, want := source.DraftDraw(8)
	for drafts := range 4 {
		var dev recorder
		New(&dev, Config{}).Sample([]Run{{Source: &source, Text: textOf(8 - drafts), Drafts: drafts}})
		if got := dev.op.Draws[drafts].Noise; got != want {
			t.Errorf("after %d drafts the target has the noise %v, and the draft model %v", drafts, got, want)
		}
	}
}

func TestAVerdictEndsAtTheFirstDifference(t *testing.T) {
	source := newSource(warm, Seed{})
	run := Run{Source: &source, Drafts: 3, DraftSlot: 0, Slot: 3}
	for _, c := range []struct {
		yields, want []int32
		synthetic    *float64
	}{
		{yields: []int32{9, 2, 3, 4}, want: []int32{9}},
		{yields: []int32{1, 9, 3, 4}, want: []int32{1, 9}},
		{yields: []int32{1, 2, 3, 4}, want: []int32{1, 2, 3, 4}},
		{yields: []int32{1, device.Invalid, 3, 4}, want: []int32{1, device.Invalid}},
		{yields: []int32{1, 2, 3, 4}, want: []int32{1}, synthetic: new(0.0)},
		{yields: []int32{9, 9, 9, 4}, want: []int32{1, 2, 3, 4}, synthetic: new(1.0)},
	} {
		s := New(nil, Config{SyntheticAcceptance: c.synthetic})
		if got := s.Verdict(run, slices.Concat([]int32{1, 2, 3}, c.yields)); !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
