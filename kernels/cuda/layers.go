//go:build cuda

package cuda

// #include "params.h"
import "C"

import (
	"fmt"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

// rowGrid slices rows until the card is full, or until each thread has only four columns.
func (d *gpu) rowGrid(rows, columns int) grid {
	const blocksEach = 4 // of 256 threads with 64 registers
	slices := min(ceilDiv(columns, 4*C.ROW_THREADS), max(1, blocksEach*d.multiprocessors/rows))
	return grid{x: rows, y: slices, threads: C.ROW_THREADS}
}

// normGrid is for kernels that sum over a row, whose slices must form a cluster.
func (d *gpu) normGrid(rows, columns int) grid {
	g := d.rowGrid(d.orderRows(rows), columns)
	g.x, g.y = rows, min(g.y, C.MAX_CLUSTER)
	if !d.hopper && g.y > 1 {
		g.y, g.threads = 1, C.WIDE_ROW_THREADS
	}
	g.cluster = g.y > 1
	return g
}

func (d *gpu) normParams(rows, width int, n device.Norm, residual, out device.Buffer) C.NormParams {
	if width%32 != 0 {
		d.fail(fmt.Errorf("a residual stream of width %d: it must be a multiple of 32", width))
	}
	return C.NormParams{
		batch:    address(d.scratch.batch),
		weight:   d.optional(n.Weight, width),
		bias:     d.optional(n.Bias, width),
		residual: address(d.array(residual, device.F32, rows*width)),
		out:      address(d.array(out, device.F16, rows*width)),
		width:    i32(width), centred: flag(n.Centred), epsilon: C.float(n.Epsilon),
	}
}

func (d *gpu) Embed(op device.Embed) {
	table, tokens := d.table(op.Table), d.span(op.Tokens, 0, 0)
	if !d.joins(passShape{rows: op.Rows}) {
		return
	}
	width := int(table.width)
	if op.Norm.Weight == nil {
		op.Norm = device.Norm{}
	}
	params := &C.EmbedParams{
		norm: d.normParams(op.Rows, width, op.Norm, op.Residual, op.Out), table: table,
		tokens: address(tokens), slots: C.int32_t(op.Tokens.Bytes() / 4), positions: d.optional(op.Positions, width),
		scale: C.float(op.Scale.Factor()),
	}
	if op.Positions != nil {
		params.lastPosition = i32(int(op.Positions.Bytes())/(4*width) - 1)
	}
	launch(d, kernel{"norm", "embed"}, d.normGrid(op.Rows, width), params)
}

func (d *gpu) ProjectRectified(op device.ProjectRectified) {
	m := d.weights(op.Weight, false, d.limits.Width)
	if !d.joins(passShape{rows: op.Rows}) {
		return
	}
	if m.shape.Out%32 != 0 || op.In == op.Out {
		d.fail(fmt.Errorf("%d rectified outputs: they must be a multiple of 32, in a buffer of their own", m.shape.Out))
	}
	launch(d, kernel{"rows", "rectify"}, d.rowGrid(op.Rows, m.shape.Out), &C.RectifyParams{
		sums: d.project(op.In, op.Rows, m, 0).sums, bias: d.optional(op.Bias, m.shape.Out),
		out: address(d.array(op.Out, device.F16, op.Rows*m.shape.Out)), outputs: i32(m.shape.Out),
	})
}

func (d *gpu) ProjectGated(op device.ProjectGated) {
	m := d.weights(op.Weight, true, d.limits.Width)
	if !d.joins(passShape{rows: op.Rows}) || d.fail(op.Gate.Check()) {
		return
	}
	m = m.through(op.Gate)
	out := d.array(op.Out, device.F16, op.Rows*m.shape.Out/2)
	if p := d.project(op.In, op.Rows, m, out); !p.complete {
		launch(d, kernel{"rows", "gate"}, d.rowGrid(op.Rows, m.shape.Out), &C.GateParams{
			sums: p.sums, out: address(out), outputs: i32(m.shape.Out), skipWhole: flag(p.activated),
			gate: gateOf(op.Gate),
		})
	}
}

func (d *gpu) ProjectResidual(op device.ProjectResidual) {
	m := d.weights(op.Weight, false, d.limits.Width)
	if !d.joins(passShape{rows: op.Rows}) {
		return
	}
	d.array(op.Norm.Weight, device.F32, m.shape.Out) // only Embed can do without
	params := C.ResidualParams{
		sums: d.projectOverRanks(op.In, op.Rows, m, op.Partial), bias: d.optional(op.Bias, m.shape.Out),
		norm: d.normParams(op.Rows, m.shape.Out, op.Norm, op.Residual, op.Out), scale: C.float(op.Scale.Factor()),
	}
	params.norm.normsResidual = flag(op.NormsResidual)
	d.addToStream(op.Rows, params, d.sandwich(op.Rows, m.shape.Out, op.Sandwich, op.Residual))
}

// projectOverRanks returns the sums of in × m, and if they are partial those of all ranks together.
func (d *gpu) projectOverRanks(in device.Buffer, rows int, m *matrix, partial bool) C.Sums {
	sums := d.project(in, rows, m, 0).sums
	if !partial {
		return sums
	}
	return d.sumOverRanks(rows, m.shape.Out, func(out cu.DevicePtr) { d.collect(sums, rows, m.shape.Out, out) })
}

// addToStream ends a block whose sums are ready.
func (d *gpu) addToStream(rows int, block C.ResidualParams, sandwich C.Sandwich) {
	width := int(block.norm.width)
	if sandwich.weight == 0 {
		launch(d, kernel{"norm", "residual"}, d.normGrid(rows, width), &block)
		return
	}
	launch(d, kernel{"sandwich", "residual"}, d.keepingGrid(rows, width),
		&C.SandwichResidualParams{block: block, sandwich: sandwich})
}
