//go:build cuda

package cuda

// #include "params.h"
import "C"

import (
	"errors"
	"fmt"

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
	g := d.rowGrid(rows, columns)
	g.y = min(g.y, C.MAX_CLUSTER)
	if !d.hopper {
		g.y = 1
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
		weight:   address(d.array(n.Weight, device.F32, width)),
		residual: address(d.array(residual, device.F32, rows*width)),
		out:      address(d.array(out, device.F16, rows*width)),
		width:    i32(width), epsilon: C.float(n.Epsilon),
	}
}

func (d *gpu) Embed(op device.Embed) {
	table := d.weights(op.Table, false, max(d.limits.Vocabulary, d.limits.Width))
	tokens := d.span(op.Tokens, 0, 0)
	if table != nil && table.shape.Int4() {
		d.fail(errors.New("an embedding table cannot be int4"))
	}
	if !d.joins(passShape{rows: op.Rows}) {
		return
	}
	launch(d, kernel{"rows", "embed"}, d.normGrid(op.Rows, table.shape.In), &C.EmbedParams{
		norm:   d.normParams(op.Rows, table.shape.In, op.Norm, op.Residual, op.Out),
		tokens: address(tokens), table: address(table.address),
		slots: C.int32_t(op.Tokens.Bytes() / 4), vocabulary: i32(table.shape.Out),
	})
}

func (d *gpu) ProjectGated(op device.ProjectGated) {
	m := d.weights(op.Weight, true, d.limits.Width)
	if !d.joins(passShape{rows: op.Rows}) {
		return
	}
	out := d.array(op.Out, device.F16, op.Rows*m.shape.Out/2)
	if p := d.multiply(op.In, op.Rows, m, out); !p.complete {
		launch(d, kernel{"rows", "gate"}, d.rowGrid(op.Rows, m.shape.Out), &C.GateParams{
			sums: p.sums, out: address(out), outputs: i32(m.shape.Out), skipWhole: flag(p.activated),
		})
	}
}

func (d *gpu) ProjectResidual(op device.ProjectResidual) {
	m := d.weights(op.Weight, false, d.limits.Width)
	if !d.joins(passShape{rows: op.Rows}) {
		return
	}
	launch(d, kernel{"rows", "residual"}, d.normGrid(op.Rows, m.shape.Out), &C.ResidualParams{
		sums: d.multiply(op.In, op.Rows, m, 0).sums,
		norm: d.normParams(op.Rows, m.shape.Out, op.Norm, op.Residual, op.Out),
	})
}
