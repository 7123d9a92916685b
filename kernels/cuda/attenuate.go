//go:build cuda

package cuda

// #include "recur_params.h"
import "C"

import (
	"fmt"

	"hunch/internal/device"
)

func (d *gpu) Attenuate(op device.Attenuate) {
	m := d.weights(op.Weight, false, d.limits.Width)
	if !d.joins(passShape{rows: op.Rows}) {
		return
	}
	if op.Width < 32 || op.Width%32 != 0 || op.Width%m.shape.Out != 0 || op.In == op.Values {
		d.fail(fmt.Errorf("%d gates for %d values: those must be a multiple of the gates and of 32, in a buffer of "+
			"their own", m.shape.Out, op.Width))
		return
	}
	in := d.array(op.In, device.F16, op.Rows*m.shape.In)
	params := &C.AttenuateParams{
		values: address(d.array(op.Values, device.F16, op.Rows*op.Width)),
		width:  i32(op.Width), run: i32(op.Width / m.shape.Out),
	}
	if d.thin(op.Rows, m) {
		d.multiplyThin(in, op.Rows, m, d.scratch.sums)
		params.sums = wholeSums(d.scratch.sums, m.shape.Out)
	} else {
		params.sums = d.multiply(in, op.Rows, m, 0).sums
	}
	name := "attenuate_runs"
	if params.run == 1 {
		name = "attenuate_columns"
	}
	launch(d, kernel{"attenuate", name}, d.rowGrid(op.Rows, op.Width), params)
}
