//go:build cuda

package cuda

// #include "drafter_params.h"
import "C"

import (
	"errors"
	"fmt"

	"hunch/internal/device"
)

func (d *gpu) Project(op device.Project) {
	m := d.weights(op.Weight, false, d.limits.Width)
	if !d.joins(passShape{rows: op.Rows}) {
		return
	}
	if m.shape.Out%32 != 0 || op.In == op.Out {
		d.fail(fmt.Errorf("%d projected outputs: they must be a multiple of 32, in a buffer of their own", m.shape.Out))
	}
	if op.Norm.Bias != nil || op.Norm.Centred {
		d.fail(errors.New("the norm of a projection has no bias and is not centred"))
	}
	width := m.shape.Out
	sums, out := d.projectOverRanks(op.In, op.Rows, m, op.Partial), d.array(op.Out, device.F32, op.Rows*width)
	if op.Norm.Weight == nil {
		d.collect(sums, op.Rows, width, out)
		return
	}
	launch(d, kernel{"sandwich", "norm_sums"}, d.keepingGrid(op.Rows, width), &C.NormSumsParams{
		batch: address(d.scratch.batch), sums: sums, out: address(out), width: i32(width),
		weight: d.optional(op.Norm.Weight, width), epsilon: C.float(op.Norm.Epsilon),
	})
}

func (d *gpu) Place(op device.Place) {
	if d.fail(op.Check()) || !d.joins(passShape{rows: op.Rows}) {
		return
	}
	launch(d, kernel{"streams", "place"}, d.normGrid(op.Rows, op.Width), &C.PlaceParams{
		batch: address(d.scratch.batch), weight: d.optional(op.Norm.Weight, op.Width),
		residual: address(d.array(op.Residual, device.F32, op.Rows*op.Width)),
		out:      address(d.array(op.Out, device.F16, op.Rows*op.OutWidth)) + C.uint64_t(2*op.Column),
		width:    i32(op.Width), outWidth: i32(op.OutWidth),
		normsResidual: flag(op.NormsResidual), epsilon: C.float(op.Norm.Epsilon),
	})
}

func (d *gpu) Select(op device.Select) {
	rows, width := len(op.Rows), op.OutWidth()
	if !d.direct("Select") || !d.withinLogitRows(rows) {
		return
	}
	if op.Width < 1 || width < 1 || op.In == op.Out {
		d.fail(fmt.Errorf("selecting %d of %d columns: both must be positive, in buffers apart", width, op.Width))
		return
	}
	list, listAddress := stageList[int32](d, rows)
	d.listed(op.In, op.Rows, 4*op.Width, list)
	launch(d, kernel{"streams", "pick"}, d.rowGrid(rows, width), &C.SelectParams{
		in: address(d.span(op.In, 0, 0)), rows: address(listAddress), columns: d.optional(op.Columns, width),
		out:   address(d.span(op.Out, device.LogitBytes(width, op.First), device.LogitBytes(width, rows))),
		width: i32(op.Width), outWidth: i32(width), adds: flag(op.Adds),
	})
}
