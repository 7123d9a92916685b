package cpu

import (
	"fmt"
	"math"

	"hunch/internal/device"
)

type norm struct {
	weight  []float32
	epsilon float32
}

// normalise may work in place.
func (k *kernels) normalise(out, x []float32, n norm) {
	mean := float64(k.squares(x)) / float64(len(x))
	k.weigh(out, x, n.weight, float32(1/math.Sqrt(mean+float64(n.epsilon))))
}

// poisonPadding fills the rows after the live ones with NaN, so that whoever relies on them finds out.
func (d *backend) poisonPadding(outputs ...[]float32) {
	for _, out := range outputs {
		fill(out[len(out)/d.batch.rows*len(d.batch.live):], nan)
	}
}

func (d *backend) Embed(op device.Embed) {
	a := d.operation()
	table := a.matrix("Table", op.Table, false)
	a.require(!table.Int4(), "Table must be dense")
	width := table.In
	tokens := view[int32](a.bytes("Tokens", op.Tokens))
	n := a.norm("Norm.Weight", op.Norm, width)
	residual, out := a.floats("Residual", op.Residual, op.Rows, width), a.floats("Out", op.Out, op.Rows, width)
	a.distinct("Residual and Out", op.Residual, op.Out)

	d.submit(a, step{name: "Embed", rows: op.Rows, run: func() error {
		for i, s := range d.batch.sequences {
			if s.Slot > len(tokens)-s.Count {
				return fmt.Errorf("sequence %d reads %d ids from slot %d of %d", i, s.Count, s.Slot, len(tokens))
			}
		}
		const gatherCost = 32 // each element is on a cache line of its own
		d.pool.run(len(d.batch.live), len(d.batch.live)*width*gatherCost, func(_, row int) {
			id := int(tokens[d.batch.live[row].slot])
			if id < 0 || id >= table.Out {
				id = 0
			}
			x := residual[row*width:][:width]
			table.readOutput(x, id)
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

	finish := func(_ *threadScratch, p patch) { d.kernels.gate(out[p.row*width+p.column/2:], p.sums, width) }
	d.submit(a, step{name: "ProjectGated", rows: op.Rows, run: func() error {
		d.project(in, len(d.batch.live), m, stripWidth, finish)
		d.poisonPadding(out)
		return nil
	}})
}

func (d *backend) ProjectResidual(op device.ProjectResidual) {
	a := d.operation()
	m := a.projection(op.Weight, false)
	width := m.Out
	a.require(width%stripWidth == 0, "Weight has %d outputs, which is not a multiple of %d", width, stripWidth)
	in := a.floats("In", op.In, op.Rows, m.In)
	n := a.norm("Norm.Weight", op.Norm, width)
	residual, out := a.floats("Residual", op.Residual, op.Rows, width), a.floats("Out", op.Out, op.Rows, width)
	a.distinct("In and Out", op.In, op.Out)
	a.distinct("In and Residual", op.In, op.Residual)
	a.distinct("Residual and Out", op.Residual, op.Out)

	add := func(_ *threadScratch, p patch) {
		for row := range p.rows {
			d.kernels.blend(residual[(p.row+row)*width+p.column:][:stripWidth], p.at(0, row), 1, 1)
		}
	}
	normalise := func(_, row int) { d.kernels.normalise(out[row*width:], residual[row*width:][:width], n) }
	d.submit(a, step{name: "ProjectResidual", rows: op.Rows, run: func() error {
		rows := len(d.batch.live)
		d.project(in, rows, m, stripWidth, add)
		d.pool.run(rows, 2*rows*width, normalise)
		d.poisonPadding(residual, out)
		return nil
	}})
}

func (d *backend) Head(op device.Head) {
	if !d.enter("Head") {
		return
	}
	a := d.operation()
	m := a.matrix("Weight", op.Weight, false)
	a.within("the matrix's Out, under Limits.Vocabulary,", m.Out, d.limits.Vocabulary)
	a.within("the number of Rows, under Limits.LogitRows,", len(op.Rows), d.limits.LogitRows)
	a.within("First", op.First, math.MaxInt32)
	in, out := view[float32](a.bytes("In", op.In)), a.floats("Out", op.Out, op.First+len(op.Rows), m.Out)
	a.distinct("In and Out", op.In, op.Out)
	for _, row := range op.Rows {
		a.within("a row of In", int(row), len(in)/max(m.In, 1)-1)
	}
	if !d.accept("Head", a.err) || len(op.Rows) == 0 {
		return
	}

	for i, row := range op.Rows {
		copy(d.scratch.gathered[i*m.In:], in[int(row)*m.In:][:m.In])
	}
	out = out[op.First*m.Out:]
	d.project(d.scratch.gathered, len(op.Rows), m, stripWidth, func(_ *threadScratch, p patch) {
		for row := range p.rows {
			copy(out[(p.row+row)*m.Out:][p.column:m.Out], p.at(0, row))
		}
	})
}
