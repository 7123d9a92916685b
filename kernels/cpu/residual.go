package cpu

import "hunch/internal/device"

// blockEnd is what surrounds the products that a block adds to the residual stream.
type blockEnd struct {
	*backend
	width         int
	residual, out []float32
	norm          norm
	normsResidual bool
	partial       bool
	// productOnly is set on the ranks whose stream and bias would count twice in the sum.
	productOnly bool
}

func (a *arguments) blockEnd(rows, width int, n device.Norm, partial bool, residual, out device.Buffer) *blockEnd {
	e := &blockEnd{backend: a.device, width: width, norm: a.norm("Norm", n, width), partial: partial}
	e.residual, e.out = a.floats("Residual", residual, rows, width), a.floats("Out", out, rows, width)
	a.distinct("Residual and Out", residual, out)
	e.productOnly = partial && !a.partial()
	return e
}

func (e *blockEnd) begin() {
	if e.productOnly {
		clear(e.residual)
	}
}

func (e *blockEnd) finish() error {
	rows := len(e.batch.live)
	if e.partial {
		if err := e.sumOverRanks(e.residual[:rows*e.width]); err != nil {
			return err
		}
	}
	e.pool.run(rows, 2*rows*e.width, func(_, row int) {
		x, normed := e.residual[row*e.width:][:e.width], e.out[row*e.width:]
		if e.kernels.normalise(normed, x, e.norm); e.normsResidual {
			copy(x, normed)
		}
	})
	e.poisonPadding(e.residual, e.out)
	return nil
}

func (d *backend) ProjectResidual(op device.ProjectResidual) {
	a := d.operation()
	m := a.wholeStrips(op.Weight)
	width, scale := m.Out, op.Scale.Factor()
	in, bias := a.floats("In", op.In, op.Rows, m.In), a.optional("Bias", op.Bias, width)
	end := a.blockEnd(op.Rows, width, op.Norm, op.Partial, op.Residual, op.Out)
	a.distinct("In and Out", op.In, op.Out)
	a.distinct("In and Residual", op.In, op.Residual)
	if end.normsResidual = op.NormsResidual; end.productOnly {
		bias = nil
	}

	add := func(_ *threadScratch, p patch) {
		for row := range p.rows {
			d.kernels.addBias(p.at(0, row), bias, p.column)
			d.kernels.blend(end.residual[(p.row+row)*width+p.column:][:stripWidth], p.at(0, row), 1, scale)
		}
	}
	d.submit(a, step{name: "ProjectResidual", rows: op.Rows, run: func() error {
		end.begin()
		d.project(in, len(d.batch.live), m, stripWidth, add)
		return end.finish()
	}})
}
