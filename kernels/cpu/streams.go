package cpu

import (
	"math"

	"hunch/internal/device"
)

func (d *backend) Project(op device.Project) {
	a := d.operation()
	m := a.wholeStrips(op.Weight)
	in, out := a.floats("In", op.In, op.Rows, m.In), a.floats("Out", op.Out, op.Rows, m.Out)
	a.distinct("In and Out", op.In, op.Out)
	n := a.plainNorm("Norm", op.Norm, m.Out)
	if op.Partial {
		a.partial()
	}

	d.submit(a, step{name: "Project", rows: op.Rows, run: func() error {
		rows := len(d.batch.live)
		if d.projectTo(out, in, rows, m); op.Partial {
			if err := d.sumOverRanks(out[:rows*m.Out]); err != nil {
				return err
			}
		}
		if n.weight != nil {
			d.pool.run(rows, 2*rows*m.Out, func(_, row int) {
				d.kernels.normalise(out[row*m.Out:], out[row*m.Out:][:m.Out], n)
			})
		}
		d.poisonPadding(out)
		return nil
	}})
}

func (d *backend) Place(op device.Place) {
	a := d.operation()
	a.keep(op.Check())
	var n norm
	factor := op.Scale.Factor()
	if op.Norm.Weight != nil {
		n = a.norm("Norm", op.Norm, op.Width)
	}
	residual, out := a.floats("Residual", op.Residual, op.Rows, op.Width), a.floats("Out", op.Out, op.Rows, op.OutWidth)

	d.submit(a, step{name: "Place", rows: op.Rows, run: func() error {
		d.pool.run(len(d.batch.live), 2*len(d.batch.live)*op.Width, func(_, row int) {
			x, placed := residual[row*op.Width:][:op.Width], out[row*op.OutWidth+op.Column:]
			d.kernels.normalise(placed, x, n)
			for i := 0; i < op.Width && factor != 1; i++ {
				placed[i] *= factor
			}
			if op.NormsResidual {
				copy(x, placed)
			}
		})
		d.poisonPadding(out)
		return nil
	}})
}

func (d *backend) Select(op device.Select) {
	if !d.enter("Select") {
		return
	}
	a, width := d.operation(), op.OutWidth()
	a.require(op.Width > 0, "Width must be positive")
	a.within("First", op.First, math.MaxInt32)
	in, out := a.rowList("In", op.In, op.Rows, op.Width), a.floats("Out", op.Out, op.First+len(op.Rows), width)
	a.distinct("In and Out", op.In, op.Out)
	var columns []int32
	if op.Columns != nil {
		columns = view[int32](a.bytes("Columns", op.Columns))
	}
	if !d.accept("Select", a.err) {
		return
	}
	d.pool.run(len(op.Rows), len(op.Rows)*width, func(_, i int) {
		from, to := in[int(op.Rows[i])*op.Width:][:op.Width], out[(op.First+i)*width:][:width]
		for j := range to {
			column := j
			if columns != nil {
				column = int(columns[j])
			}
			switch found := column >= 0 && column < len(from); {
			case found && op.Adds:
				to[j] += from[column]
			case found:
				to[j] = from[column]
			case !op.Adds:
				to[j] = device.Banned
			}
		}
	})
}
