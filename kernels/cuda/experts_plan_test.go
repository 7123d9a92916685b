package cuda

import (
	"testing"

	"pgregory.net/rapid"

	"hunch/internal/device"
)

func TestGroupsHoldAnyRouting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		card, rows := drawCard(t), rapid.IntRange(1, 8192).Draw(t, "rows")
		experts := rapid.IntRange(1, maxExperts).Draw(t, "experts")
		active := rapid.IntRange(1, min(experts, 16)).Draw(t, "active")
		p := card.planGroups(rows, active, experts, card.hopper && rapid.Bool().Draw(t, "FP8 arithmetic"))

		// The worst routing wakes every expert, and then buys one more group at a time as cheaply as it can.
		groups := min(rows*active, experts)
		for left, has := rows*active-groups, 1; has+p.rows <= rows; has += p.rows {
			grown := min(experts, left/p.rows)
			groups, left = groups+grown, left-grown*p.rows
		}
		if p.maxGroups != groups {
			t.Errorf("%+v does not have room for exactly %d groups", p, groups)
		}
		limits := device.Limits{Rows: rows, Width: 32, Experts: experts, ActiveExperts: active}
		if room := card.scratchSizes(limits, 0).groups; int64(p.maxGroups)*groupRecordBytes > room {
			t.Errorf("%+v writes more than %d bytes of groups", p, room)
		}
	})
}

func TestGroupedProductsCoverTheExpertWithinTheCard(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		card, rows := drawCard(t), rapid.IntRange(1, 8192).Draw(t, "rows")
		shape := rapid.SampledFrom([]device.MatrixShape{
			{Type: device.BF16}, {Type: device.F16, Group: 32}, {Type: device.F16, Group: 128},
			{Type: device.FP8, Group: 128}, {Type: device.FP4, Group: device.FP4Group},
		}).Draw(t, "format")
		shape.In = max(32, shape.Group) * rapid.IntRange(1, 128).Draw(t, "inputs")
		shape.Out = 32 * rapid.IntRange(1, 896).Draw(t, "outputs")
		// The other stack may be the one with FP8 inputs.
		rounded, a := card.hopper && rapid.Bool().Draw(t, "FP8 arithmetic"), halfArithmetic
		if rounded && shape.Quantised() && shape.Type != device.FP4 && rapid.Bool().Draw(t, "of this stack") {
			a = fp8Arithmetic
		}
		g := card.planGroups(rows, 2, 16, rounded)
		p := card.planGrouped(g, device.StackShape{MatrixShape: shape, Gated: rapid.Bool().Draw(t, "gated")}, a)

		leastStages := 2
		if g.wide {
			leastStages = 3
		} else if p.x*p.threads < shape.Out || (p.x-1)*p.threads >= shape.Out || p.y != g.maxGroups {
			t.Errorf("%+v does not take exactly %d outputs of %d groups", p, shape.Out, g.maxGroups)
		}
		if g.wide && (!card.hopper || p.x*p.y > card.multiprocessors) {
			t.Errorf("%+v cannot run at once on %+v", p, card)
		}
		if p.sharedBytes > card.sharedBytes || p.stages < leastStages {
			t.Errorf("%+v has the wrong size for %d bytes of shared memory", p, card.sharedBytes)
		}
	})
}

// One of eight ranks of Qwen3-30B-A3B has 192 outputs of each expert, and a whole tile would add a third.
func TestSixteenBitExpertsAreNotPaddedToTiles(t *testing.T) {
	if got := expertLayoutOf(device.MatrixShape{In: 2048, Out: 192, Type: device.BF16}).bytes; got != 2048*192*2 {
		t.Errorf("an expert takes %d bytes", got)
	}
}

// gpt-oss's widths are no multiple of a tile or a unit, and its 120B leaves an 80 GB card little room for padding.
func TestFP4ExpertsStayNearTheirStoredSize(t *testing.T) {
	shape := device.MatrixShape{In: 2880, Out: 2880, Type: device.FP4, Group: device.FP4Group}
	weights, _, scales := shape.HostBytes()
	if got := float64(expertLayoutOf(shape).bytes) / float64(weights+scales); got < 1 || got > 1.025 {
		t.Errorf("an expert takes %.3f times its stored size", got)
	}
}

// The fused kernel sums in an order of its own, and larger batches cannot follow it.
func TestAnInvariantCardNeverFusesTheRouter(t *testing.T) {
	card, router := cards[0], device.MatrixShape{In: 2048, Out: 128, Type: device.BF16}
	for _, card.invariant = range []bool{false, true} {
		if fuses := card.fusesRouter(1, router); fuses == card.invariant {
			t.Errorf("%+v fuses: %t", card, fuses)
		}
	}
}
