package cpu

import (
	"math"

	"hunch/internal/device"
)

func (d *backend) Rescore(op device.Rescore) {
	if !d.enter("Rescore") {
		return
	}
	a, rows := d.operation(), len(op.Rows)
	exact := a.table(op.Exact)
	a.within("First", op.First, math.MaxInt32)
	in, logits := a.rowList("In", op.In, op.Rows, exact.In), a.floats("Out", op.Out, op.First+rows, exact.Out)
	if a.distinct("In and Out", op.In, op.Out); !d.accept("Rescore", a.err) {
		return
	}
	classes := min(device.RescoredIDs, exact.Out)
	d.pool.run(rows*classes, rows*classes*exact.In*gatherCost, func(thread, task int) {
		i := task / classes
		x, row := in[int(op.Rows[i])*exact.In:][:exact.In], logits[(op.First+i)*exact.Out:][:exact.Out]
		best := task % classes
		for id := best; id < len(row); id += device.RescoredIDs {
			if row[id] > row[best] {
				best = id
			}
		}
		sum, room := 0.0, d.scratch.threads[thread].expanded
		for first := 0; first < len(x); first += len(room) {
			weights := room[:min(len(room), len(x)-first)]
			exact.readInputs(weights, int32(best), first)
			for j, w := range weights {
				sum += float64(w) * float64(x[first+j])
			}
		}
		row[best] = float32(sum)
	})
}
