package cpu

import (
	"math"

	"hunch/internal/device"
)

func (d *backend) Temper(op device.Temper) {
	if !d.enter("Temper") {
		return
	}
	a := d.operation()
	a.within("Rows, under Limits.LogitRows,", op.Rows, d.limits.LogitRows)
	a.within("First", op.First, math.MaxInt32)
	logits := a.floats("Logits", op.Logits, op.First+op.Rows, op.Width)
	if !d.accept("Temper", a.err) {
		return
	}
	scale := op.Scale.Factor()
	d.pool.run(op.Rows, op.Rows*op.Width, func(_, i int) {
		row := logits[(op.First+i)*op.Width:][:op.Width]
		for id := range row {
			row[id] *= scale
		}
	})
}
