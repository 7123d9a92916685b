package cpu

import "hunch/internal/device"

func (d *backend) Attenuate(op device.Attenuate) {
	a := d.operation()
	m := a.projection(op.Weight, false)
	in, values := a.floats("In", op.In, op.Rows, m.In), a.floats("Values", op.Values, op.Rows, op.Width)
	a.distinct("In and Values", op.In, op.Values)
	run := op.Width / max(m.Out, 1)
	a.require(run*m.Out == op.Width && op.Width%stripWidth == 0,
		"Width is %d: it must be a multiple of %d, and of Weight's %d outputs", op.Width, stripWidth, m.Out)

	finish := func(_ *threadScratch, p patch) {
		for row := range p.rows {
			x := values[(p.row+row)*op.Width+p.column*run:]
			for i, sum := range p.at(0, row)[:min(stripWidth, m.Out-p.column)] {
				share := logistic(sum)
				for j := range run {
					x[i*run+j] *= share
				}
			}
		}
	}
	d.submit(a, step{name: "Attenuate", rows: op.Rows, run: func() error {
		d.project(in, len(d.batch.live), m, stripWidth, finish)
		d.poisonPadding(values)
		return nil
	}})
}

func logistic(x float32) float32 { return 1 / (1 + exp32(-x)) }
