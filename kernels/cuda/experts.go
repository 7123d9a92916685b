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
	[1]struct{}{}[fp4UnitBytes-C.FP4_UNIT_BYTES],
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
	gate          C.Gate
}

func (d *gpu) MixExperts(op device.MixExperts) {
	up, down := d.stack(op.Up), d.stack(op.Down)
	if !d.joins(passShape{rows: op.Rows}) || d.fail(op.Check(d.limits)) {
		return
	}
	hidden := up.shape.In
	d.array(op.Norm.Weight, device.F32, hidden) // only Embed can do without
	norm, scale := d.normParams(op.Rows, hidden, op.Norm, op.Residual, op.Out), C.float(op.Scale.Factor())
	sandwich := d.sandwich(op.Rows, hidden, op.Sandwich, op.Residual)
	downBias := d.optional(op.DownBias, down.shape.Count*hidden)
	if op.Partial && d.group.Rank != 0 {
		downBias = 0 // it counts once
	}

	x := d.sortChoices(op, up, down)
	x.multiply(up, d.array(op.In, device.F16, op.Rows*hidden), d.optional(op.UpBias, up.shape.Count*up.shape.Out))
	x.multiply(down, d.scratch.inner, downBias)
	terms := C.Terms{grouping: x.grouping, data: address(d.scratch.sums), width: i32(hidden)}
	switch mix := (C.MixParams{norm: norm, terms: terms, scale: scale}); {
	case op.Partial:
		sums := d.sumOverRanks(op.Rows, hidden, func(out cu.DevicePtr) {
			launch(d, kernel{"rows", "collect_terms"}, d.rowGrid(op.Rows, hidden), &C.CollectTermsParams{
				batch: address(d.scratch.batch), terms: terms, out: address(out),
			})
		})
		d.addToStream(op.Rows, C.ResidualParams{norm: norm, sums: sums, scale: scale}, sandwich)
	case sandwich.weight != 0:
		launch(d, kernel{"sandwich", "mix"}, d.keepingGrid(op.Rows, hidden),
			&C.SandwichMixParams{block: mix, sandwich: sandwich})
	default:
		launch(d, kernel{"norm", "mix"}, d.normGrid(op.Rows, hidden), &mix)
	}
}

func (d *gpu) rounds(s *stack, rows int) bool { return s.shape.FP8Inputs && rows >= d.fp8Rows() }

func (d *gpu) sortChoices(op device.MixExperts, up, down *stack) mixture {
	x := mixture{gpu: d, rows: op.Rows, choices: op.Rows * op.Active, gate: gateOf(op.Gate)}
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
func (x mixture) multiply(s *stack, in cu.DevicePtr, bias C.uint64_t) {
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
	p := x.planGrouped(x.plan, s.shape, a)
	params := &C.GroupedParams{
		grouping: x.grouping, stack: s.view(), in: address(in), inByPlace: C.uint8_t(flag(byPlace)),
		rowScales: address(x.scratch.rowScales), bias: bias, out: address(x.scratch.sums), stages: C.uint8_t(p.stages),
	}
	if s.shape.Gated {
		params.out, params.gated, params.gate = address(x.scratch.inner), 1, x.gate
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
