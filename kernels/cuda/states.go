//go:build cuda

package cuda

// #include "params.h"
import "C"

import (
	"errors"
	"slices"

	"gorgonia.org/cu"

	"hunch/internal/device"
)

// listed checks that b holds the listed rows, and copies the list to room.
func (d *gpu) listed(b device.Buffer, rows []int32, rowBytes int, room []int32) {
	lowest := int64(slices.Min(rows))
	d.span(b, lowest*int64(rowBytes), (int64(slices.Max(rows))-lowest+1)*int64(rowBytes))
	copy(room, rows)
}

// gather returns the rows of in one after another.
func (d *gpu) gather(in device.Buffer, rows []int32, width int) cu.DevicePtr {
	list, listAddress := stageList[int32](d, len(rows))
	d.listed(in, rows, 2*width, list)
	consecutive := true
	for i, row := range rows {
		consecutive = consecutive && row == rows[0]+int32(i)
	}
	if consecutive {
		return d.span(in, int64(rows[0])*int64(2*width), 0)
	}
	launch(d, kernel{"rows", "gather"}, grid{x: len(rows), y: 1, threads: C.ROW_THREADS}, &C.GatherParams{
		in: address(d.span(in, 0, 0)), from: address(listAddress), out: address(d.scratch.gathered), width: i32(width),
	})
	return d.scratch.gathered
}

func (d *gpu) Extend(op device.Extend) {
	m, table, rows := d.weights(op.Weight, false, d.limits.Width), d.table(op.Table), len(op.Rows)
	if !d.direct("Extend") || !d.withinLogitRows(rows) {
		return
	}
	width := m.shape.Out
	if len(op.Slots) != rows || int(table.width) != width || op.Norm.Centred || op.In == op.Out {
		d.fail(errors.New("the slots, table, norm or buffers of an Extend do not match its rows and its matrix"))
		return
	}
	in := d.gather(op.In, op.Rows, m.shape.In)
	params := &C.ExtendParams{
		sums: d.multiply(in, rows, m, 0).sums, table: table, tokens: address(d.span(op.Tokens, 0, 0)),
		in: address(in), inputs: i32(m.shape.In), normsInput: flag(op.NormsInput),
		inScale: C.float(op.InScale.Factor()), tableScale: C.float(op.TableScale.Factor()),
		weight: address(d.array(op.Norm.Weight, device.F32, width)), bias: d.optional(op.Norm.Bias, width),
		epsilon: C.float(op.Norm.Epsilon), out: address(d.array(op.Out, device.F16, rows*width)),
	}
	slots, slotsAddress := stageList[int32](d, rows)
	d.listed(op.Tokens, op.Slots, 4, slots)
	params.slots = address(slotsAddress)
	launch(d, kernel{"norm", "extend"}, grid{x: rows, y: 1, threads: C.ROW_THREADS}, params)
}
