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
	a.require(op.Cap >= 0, "Cap must not be negative")
	logits := a.floats("Logits", op.Logits, op.First+op.Rows, op.Width)
	if !d.accept("Temper", a.err) {
		return
	}
	// One row of tanh is worth sharing among threads.
	const piece, tanhCost = 4096, 200
	logits, scale, limit, cost := logits[op.First*op.Width:], op.Scale.Factor(), float64(op.Cap), op.Rows*op.Width
	if limit > 0 {
		cost *= tanhCost
	}
	d.pool.run(ceilDiv(len(logits), piece), cost, func(_, i int) {
		own := logits[i*piece : min((i+1)*piece, len(logits))]
		for id := range own {
			own[id] *= scale
			if x := float64(own[id]); limit > 0 && !math.IsInf(x, 0) {
				own[id] = float32(limit * math.Tanh(x/limit))
			}
		}
	})
}
