package cpu

import (
	"fmt"

	"hunch/internal/device"
)

// gatherCost is the multiplications that reading one element of a table is worth: each is on a cache line of its own.
const gatherCost = 32

// poisonPadding fills the rows after the live ones with NaN, so that whoever relies on them finds out.
func (d *backend) poisonPadding(outputs ...[]float32) {
	for _, out := range outputs {
		fill(out[len(out)/d.batch.rows*len(d.batch.live):], nan)
	}
}

func (d *backend) Embed(op device.Embed) {
	a := d.operation()
	table := a.table(op.Table)
	width := table.In
	tokens := view[int32](a.bytes("Tokens", op.Tokens))
	var n norm
	if op.Norm.Weight != nil {
		n = a.norm("Norm", op.Norm, width)
	}
	var positions []float32
	if a.optional("Positions", op.Positions, width) != nil {
		positions = view[float32](a.bytes("Positions", op.Positions))
	}
	residual, out := a.floats("Residual", op.Residual, op.Rows, width), a.floats("Out", op.Out, op.Rows, width)
	a.distinct("Residual and Out", op.Residual, op.Out)

	d.submit(a, step{name: "Embed", rows: op.Rows, run: func() error {
		for i, s := range d.batch.sequences {
			if s.Slot > len(tokens)-s.Count {
				return fmt.Errorf("sequence %d reads %d ids from slot %d of %d", i, s.Count, s.Slot, len(tokens))
			}
		}
		d.pool.run(len(d.batch.live), len(d.batch.live)*width*gatherCost, func(_, row int) {
			x, live := residual[row*width:][:width], d.batch.live[row]
			table.readOutput(x, tokens[live.slot])
			if op.Scale != 0 {
				d.kernels.blend(x, x, 0, op.Scale.Factor())
			}
			d.kernels.addBias(x, positions, min(live.position, len(positions)/width-1)*width)
			d.kernels.normalise(out[row*width:], x, n)
		})
		d.poisonPadding(residual, out)
		return nil
	}})
}

func (d *backend) ProjectGated(op device.ProjectGated) {
	a := d.operation()
	m := a.projection(op.Weight, true)
	width := m.Out / 2
	in, out := a.floats("In", op.In, op.Rows, m.In), a.floats("Out", op.Out, op.Rows, width)
	a.distinct("In and Out", op.In, op.Out)
	a.keep(op.Gate.Check())

	finish := func(_ *threadScratch, p patch) {
		d.kernels.applyGate(out[p.row*width+p.column/2:], p.sums, width, op.Gate)
	}
	d.submit(a, step{name: "ProjectGated", rows: op.Rows, run: func() error {
		d.project(in, len(d.batch.live), m, stripWidth, finish)
		d.poisonPadding(out)
		return nil
	}})
}

func (d *backend) ProjectRectified(op device.ProjectRectified) {
	a := d.operation()
	m := a.wholeStrips(op.Weight)
	in, out := a.floats("In", op.In, op.Rows, m.In), a.floats("Out", op.Out, op.Rows, m.Out)
	bias := a.optional("Bias", op.Bias, m.Out)
	a.distinct("In and Out", op.In, op.Out)

	finish := func(_ *threadScratch, p patch) {
		for row := range p.rows {
			sums, to := p.at(0, row), out[(p.row+row)*m.Out+p.column:]
			d.kernels.addBias(sums, bias, p.column)
			for i, sum := range sums {
				to[i] = max(sum, 0)
			}
		}
	}
	d.submit(a, step{name: "ProjectRectified", rows: op.Rows, run: func() error {
		d.project(in, len(d.batch.live), m, stripWidth, finish)
		d.poisonPadding(out)
		return nil
	}})
}
