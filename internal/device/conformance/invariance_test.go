package conformance

import (
	"math"
	"strings"
	"testing"

	"hunch/internal/device"
)

func TestOneBitThatDependsOnTheBatchIsFound(t *testing.T) {
	flip := func(x float32) float32 { return math.Float32frombits(math.Float32bits(x) ^ 1) }
	f := faulty{
		gated: func(f *faulty, op device.ProjectGated) {
			if f.Device.ProjectGated(op); op.Rows == invariantRows {
				f.change(op.Out, 1500*op.Weight.Shape().Out/2, flip)
			}
		},
		place: func(f *faulty, op device.Place) {
			if f.Device.Place(op); op.Rows == 9 {
				f.change(op.Out, 0, flip)
			}
		},
		rank: func(f *faulty, op device.Rank) {
			if f.Device.Rank(op); len(op.Rows) > 1 {
				f.change(op.Out, 2, flip)
			}
		},
		attend: func(f *faulty, op device.Attend) {
			if f.Device.Attend(op); f.batch.Sequences[0].Count == 1 && f.batch.Sequences[0].Start > 64 {
				f.change(op.Out, 0, flip)
			}
		},
		recur: func(f *faulty, op device.Recur) {
			if f.Device.Recur(op); len(f.batch.Sequences) > 1 && f.batch.Sequences[1].State.Accepted == 2 {
				f.change(op.Out, op.Cache.State.ValueHeads*op.Cache.State.HeadSize, flip)
			}
		},
		attenuate: func(f *faulty, op device.Attenuate) {
			if f.Device.Attenuate(op); op.Rows == 33 {
				f.change(op.Values, 0, flip)
			}
		},
	}
	found := Variance(wrapped(func(d *direct) device.Device { f.direct = d; return &f }), true)
	for family, want := range map[string]string{
		"Products": "of 2048 rows: other bits in rows 1500", "Norms": "Place of width 64, result 1, 8 of 9 rows",
		"Logits": "Rank, result 0, 2 of 2 rows", "Attention": "other bits in rows 0",
		"Recurrence": "76+3] in", "Attenuation": "33 of 33 rows",
	} {
		if !strings.Contains(found[family], want) {
			t.Errorf("%s said %q, want a failure with %q", family, found[family], want)
		}
	}
}
