package cuda

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"hunch/internal/device"
)

// cards are the H100 SXM and PCIe, the A100, the A10 and the L4.
var cards = []hardware{
	{true, 132, 227 << 10, false}, {true, 114, 227 << 10, false},
	{false, 108, 163 << 10, false}, {false, 72, 99 << 10, false}, {false, 58, 99 << 10, false},
}

func drawCard(t *rapid.T) hardware {
	card := rapid.SampledFrom(cards).Draw(t, "card")
	card.invariant = rapid.Bool().Draw(t, "invariant")
	return card
}

func TestProductPlansCoverTheMatrixWithinTheCard(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		card := drawCard(t)
		rows := rapid.IntRange(1, 8192).Draw(t, "rows")
		shape := device.MatrixShape{
			In: 128 * rapid.IntRange(1, 224).Draw(t, "units"), Out: 8 * rapid.IntRange(1, 16032).Draw(t, "words"),
			Group: rapid.SampledFrom([]int{32, 64, 128}).Draw(t, "group"),
		}
		if shape.Group == device.FP8Group && rapid.Bool().Draw(t, "FP8 weights") {
			shape.Type = device.FP8
		}
		l, a, blockRows, leastStages := layoutOf(shape), halfArithmetic, maxBlockRows, 3
		if card.hopper && rapid.Bool().Draw(t, "FP8 arithmetic") {
			a, blockRows = fp8Arithmetic, maxFP8BlockRows
		} else if !card.hopper && l.format == fp8 {
			leastStages = 2
		}
		p := card.planProduct(rows, l, a)

		if p.teams*p.blockRows < rows || (p.teams-1)*p.blockRows >= rows {
			t.Errorf("%+v does not take exactly %d rows", p, rows)
		}
		if p.workers*p.workerUnits() < l.units() || (p.workers-1)*p.workerUnits() >= l.units() {
			t.Errorf("%+v does not take exactly %d units", p, l.units())
		}
		if p.workers > 1 && p.teams*p.workers > card.multiprocessors {
			t.Errorf("%+v needs a second wave", p)
		}
		if card.hopper && p.blockRows <= oneTeamRows && p.workerRuns > 1 {
			t.Errorf("%+v gives several runs to a kernel that takes one", p)
		}
		if p.sharedBytes > card.sharedBytes || p.stages < leastStages ||
			card.hopper && 2*p.sharedBytes <= card.sharedBytes {
			t.Errorf("%+v has the wrong size for %d bytes of shared memory", p, card.sharedBytes)
		}
		if one := card.planProduct(1, l, a); card.invariant && !slices.Equal(cutsOf(p, l), cutsOf(one, l)) {
			t.Errorf("%+v cuts tiles elsewhere than %+v", p, one)
		}
		slots := l.tiles + ceilDiv(l.units(), p.runUnits) - 1
		room := card.sumsBytes(rows, shape.Out, blockRows)
		if used := int64(slots) * int64(rows) * tileOutputs * 4; used > room {
			t.Errorf("%+v writes %d bytes of sums into %d", p, used, room)
		}
	})
}

// cutsOf lists the units at which a run begins within a tile.
func cutsOf(p productPlan, l layout) (cuts []int) {
	for unit := 0; unit < l.units(); unit += p.runUnits {
		if unit%l.tileUnits != 0 {
			cuts = append(cuts, unit)
		}
	}
	return cuts
}

// The 70B's gate and up matrix has 224 tiles: two each for 112 of an H100's 132 multiprocessors.
func TestWholeTilesAreWorthIdleMultiprocessorsOnlyWithFewRows(t *testing.T) {
	l := layoutOf(device.MatrixShape{In: 8192, Out: 2 * 28672, Group: 128})
	for rows, split := range map[int]bool{1: false, 32: false, 64: true} {
		if p := cards[0].planProduct(rows, l, halfArithmetic); p.splitsTiles(l) != split {
			t.Errorf("%d rows: %+v", rows, p)
		}
	}
}
