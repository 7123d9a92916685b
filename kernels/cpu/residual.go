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

	// The products, times scale, are added to sums. That is the stream itself unless there is a sandwich.
	sums     []float32
	scale    float32
	sandwich *sandwich
}

// sandwich is a checked device.Sandwich, with its operation's Scale.
type sandwich struct {
	norm, joint   norm
	beside        []float32
	scale, stream float32
}

func (a *arguments) blockEnd(rows, width int, n device.Norm, partial bool, residual, out device.Buffer) *blockEnd {
	e := &blockEnd{backend: a.device, width: width, norm: a.norm("Norm", n, width), partial: partial}
	e.residual, e.out = a.floats("Residual", residual, rows, width), a.floats("Out", out, rows, width)
	a.distinct("Residual and Out", residual, out)
	e.productOnly = partial && !a.partial()
	return e
}

// direct says where the products go. A sandwich gathers them in room.
func (e *blockEnd) direct(a *arguments, rows int, scale device.Scale, s device.Sandwich, room []float32) {
	e.sums, e.scale = e.residual, scale.Factor()
	if a.keep(s.Check()); s.Norm.Weight == nil {
		return
	}
	e.sums, e.scale, e.sandwich = room, 1, &sandwich{
		norm: a.plainNorm("Sandwich.Norm", s.Norm, e.width), joint: a.plainNorm("Sandwich.Joint", s.Joint, e.width),
		scale: scale.Factor(), stream: s.Stream.Factor(),
	}
	if s.Beside != nil {
		e.sandwich.beside = a.floats("Sandwich.Beside", s.Beside, rows, e.width)
	}
}

func (e *blockEnd) begin() {
	if e.productOnly || e.sandwich != nil {
		clear(e.sums[:len(e.residual)])
	}
}

// add takes one strip of a row's products.
func (e *blockEnd) add(row, column int, products []float32, weight float32) {
	e.kernels.blend(e.sums[row*e.width+column:][:stripWidth], products, 1, e.scale*weight)
}

func (e *blockEnd) finish() error {
	rows := len(e.batch.live)
	if e.partial {
		if err := e.sumOverRanks(e.sums[:rows*e.width]); err != nil {
			return err
		}
	}
	e.pool.run(rows, 2*rows*e.width, func(_, row int) {
		x, normed := e.residual[row*e.width:][:e.width], e.out[row*e.width:]
		if s := e.sandwich; s != nil {
			sum := e.sums[row*e.width:][:e.width]
			e.kernels.normalise(sum, sum, s.norm)
			e.kernels.addBias(sum, s.beside, row*e.width)
			e.kernels.normalise(sum, sum, s.joint)
			e.kernels.blend(x, sum, s.stream, s.stream*s.scale)
		}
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
	width := m.Out
	in, bias := a.floats("In", op.In, op.Rows, m.In), a.optional("Bias", op.Bias, width)
	end := a.blockEnd(op.Rows, width, op.Norm, op.Partial, op.Residual, op.Out)
	end.direct(a, op.Rows, op.Scale, op.Sandwich, end.out)
	a.distinct("In and Out", op.In, op.Out)
	a.distinct("In and Residual", op.In, op.Residual)
	if end.normsResidual = op.NormsResidual; end.productOnly {
		bias = nil
	}

	add := func(_ *threadScratch, p patch) {
		for row := range p.rows {
			d.kernels.addBias(p.at(0, row), bias, p.column)
			end.add(p.row+row, p.column, p.at(0, row), 1)
		}
	}
	d.submit(a, step{name: "ProjectResidual", rows: op.Rows, run: func() error {
		end.begin()
		d.project(in, len(d.batch.live), m, stripWidth, add)
		return end.finish()
	}})
}
