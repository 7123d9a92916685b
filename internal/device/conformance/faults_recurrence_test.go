package conformance

import (
	"slices"
	"testing"

	"hunch/internal/device"
)

// withStates changes the state of each sequence of a batch.
func withStates(change func(t *device.State)) faulty {
	return faulty{setBatch: func(f *faulty, b device.Batch) {
		for i, s := range b.Sequences {
			t := *s.State
			t.Saves = slices.Clone(t.Saves)
			change(&t)
			b.Sequences[i].State = &t
		}
		f.Device.SetBatch(b)
	}}
}

func recurWith(change func(f *faulty, op *device.Recur)) faulty {
	return faulty{recur: func(f *faulty, op device.Recur) {
		change(f, &op)
		f.Device.Recur(op)
	}}
}

var faultsOfRecurrence = []fault{
	{"rejected rows stay in the state", "Recurrence", "0 accepted", withStates(func(t *device.State) {
		t.Accepted, t.Pending = 0, 0
	})},
	{"the third accepted row is lost", "Recurrence", "3 accepted", withStates(func(t *device.State) {
		t.Accepted = min(t.Accepted, 2)
	})},
	{"a save is a tile late", "Recurrence", "from saved states", withStates(func(t *device.State) {
		if len(t.Saves) == 2 && t.Saves[1].Position > 32 {
			t.Saves[0].Position += device.TileTokens
		}
	})},
	{"a shared state is written", "Recurrence", "no sequence may write", withStates(func(t *device.State) {
		if len(t.From) > 0 && t.Pending == 0 {
			t.Blocks = t.From
		}
	})},
	{"layers share a state", "Recurrence", "0 accepted", recurWith(func(_ *faulty, op *device.Recur) { op.Layer = 0 })},
	{"a head decays 1% too fast", "Recurrence", "columns 0-31", recurWith(func(f *faulty, op *device.Recur) {
		f.change(op.LogRates, 0, func(float32) float32 { return -1.99 })
	})},
	{"a channel lacks its oldest tap", "Recurrence", "from the start", recurWith(func(f *faulty, op *device.Recur) {
		f.change(op.Taps, (op.Cache.State.Channels()-1)*op.Cache.State.Taps, func(float32) float32 { return 0 })
	})},
	{"a shared gate misses a column", "Attenuation", "columns 95", faulty{
		attenuate: func(f *faulty, op device.Attenuate) {
			if f.Device.Attenuate(op); op.Weight.Shape().Out == 1 {
				f.change(op.Values, op.Width-1, func(x float32) float32 { return 1.01 * x })
			}
		},
	}},
}

// With F16 operands the bounds are far wider. They must still show a state that has the wrong tokens.
func TestWrongStatesAreFoundWithHalfActivations(t *testing.T) {
	for _, fault := range faultsOfRecurrence[:5] {
		wantFailure(t, fault.family, fault.message, func(d *direct) device.Device {
			fault.device.direct = &direct{Device: &half{direct: d}}
			return &fault.device
		})
	}
}
