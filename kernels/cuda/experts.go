//go:build cuda

package cuda

// #include "expert_params.h"
import "C"

import (
	"gorgonia.org/cu"

	"hunch/internal/device"
)

// Each line compiles only if the Go copy equals the original in expert_params.h.
var _ = [...]struct{}{
	[1]struct{}{}[maxExperts-C.MAX_EXPERTS],
	[1]struct{}{}[fusedExperts-C.FUSED_EXPERTS],
	[1]struct{}{}[fp16UnitInputs-C.FP16_UNIT_INPUTS],
	[1]struct{}{}[wideGroupRows-C.WIDE_GROUP_ROWS],
	[1]struct{}{}[fp8GroupRows-C.FP8_GROUP_ROWS],
	[1]struct{}{}[wideGroupThreads-C.WIDE_GROUP_THREADS],
	[1]struct{}{}[groupRecordBytes-C.sizeof_Group],
	[1]struct{}{}[device.ChoiceBytes-C.sizeof_Choice],
}

// mixture is a MixExperts whose choices are grouped.
type mixture struct {
	*gpu
	rows, choices int
	plan          groupPlan
	grouping      C.Grouping
}

func (d *gpu) MixExperts(op device.MixExperts) {
	if d.lacks(op.Needs()) {
		return
	}
	up, down := d.stack(op.Up), d.stack(op.Down)
	if !d.joins(passShape{rows: op.Rows}) || d.fail(op.Check(d.limits)) {
		return
	}
	hidden := up.shape.In
	d.array(op.Norm.Weight, device.F32, hidden) // only Embed can do without
	norm, scale := d.normParams(op.Rows, hidden, op.Norm, op.Residual, op.Out), C.float(op.Scale.Factor())

	x := d.sortChoices(op, up, down)
	x.multiply(up, d.array(op.In, device.F16, op.Rows*hidden))
	x.multiply(down, d.scratch.inner)
	terms := C.Terms{grouping: x.grouping, data: address(d.scratch.sums), width: i32(hidden)}
	normGrid := d.normGrid(op.Rows, hidden)
	if !op.Partial {
		launch(d, kernel{"norm", "mix"}, normGrid, &C.MixParams{norm: norm, terms: terms, scale: scale})
		return
	}
	sums := d.sumOverRanks(op.Rows, hidden, func(out cu.DevicePtr) {
		launch(d, kernel{"rows", "collect_terms"}, d.rowGrid(op.Rows, hidden), &C.CollectTermsParams{
			batch: address(d.scratch.batch), terms: terms, out: address(out),
		})
	})
	launch(d, kernel{"norm", "residual"}, normGrid, &C.ResidualParams{norm: norm, sums: sums, scale: scale})
}

func (d *gpu) rounds(s *stack, rows int) bool { return s.shape.FP8Inputs && rows >= d.fp8Rows() }

func (d *gpu) sortChoices(op device.MixExperts, up, down *stack) mixture {
	x := mixture{gpu: d, rows: op.Rows, choices: op.Rows * op.Active}
	x.plan = d.planGroups(op.Rows, op.Active, up.shape.Count, d.rounds(up, op.Rows) || d.rounds(down, op.Rows))
	x.grouping = C.Grouping{
		routes: d.routes(op.Routes, op.Rows, op.Active), active: i32(op.Active), maxGroups: i32(x.plan.maxGroups),
	}
	if op.Rows == 1 {
		return x
	}
	x.grouping.groups = address(d.scratch.groups)
	x.grouping.places, x.grouping.sources = address(d.scratch.places), address(d.scratch.sources)
	threads := roundUp(max(up.shape.Count, min(x.choices, maxExperts)), 32)
	launch(d, kernel{"group", "group"}, grid{x: 1, y: 1, threads: threads}, &C.GroupParams{
		batch: address(d.scratch.batch), grouping: x.grouping, groupRows: i32(x.plan.rows),
	})
	return x
}

// multiply takes a gated stack from the batch's rows to scratch.inner, and the other from there to scratch.sums.
func (x mixture) multiply(s *stack, in cu.DevicePtr) {
	byPlace, a := !s.shape.Gated, halfArithmetic
	if s.shape.Reordered {
		in, byPlace = x.reorder(s, in, byPlace), true
	}
	if x.rounds(s, x.rows) {
		inRows := x.rows
		if byPlace {
			inRows = x.choices
		}
		in, a = x.narrow(in, inRows, s.shape.In), fp8Arithmetic
	}
	p := x.planGrouped(x.plan, s.shape.MatrixShape, a)
	params := &C.GroupedParams{
		grouping: x.grouping, stack: s.view(), in: address(in), inByPlace: flag(byPlace),
		rowScales: address(x.scratch.rowScales), stages: i32(p.stages),
	}
	if s.shape.Gated {
		params.gated = address(x.scratch.inner)
	} else {
		params.terms = address(x.scratch.sums)
	}
	g := grid{x: p.x, y: p.y, threads: p.threads, sharedBytes: p.sharedBytes}
	launch(x.gpu, kernel{p.family, p.kernel}, g, params)
}

// reorder gives each choice its own copy of its inputs, in the order of its expert.
func (x mixture) reorder(s *stack, in cu.DevicePtr, byPlace bool) cu.DevicePtr {
	orders := s.view()
	orders.first += C.uint64_t(partsOf(s.shape.MatrixShape).order)
	launch(x.gpu, kernel{"group", "reorder_choices"}, x.rowGrid(x.choices, s.shape.In), &C.ReorderChoicesParams{
		batch: address(x.scratch.batch), grouping: x.grouping, orders: orders,
		in: address(in), inByPlace: flag(byPlace), out: address(x.scratch.reordered),
	})
	return x.scratch.reordered
}
