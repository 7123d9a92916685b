package cpu

import (
	"math"

	"hunch/internal/device"
)

// rowList checks the rows that an operation takes from a buffer, and returns the whole buffer.
func (a *arguments) rowList(field string, b device.Buffer, rows []int32, width int) []float32 {
	a.within("the number of rows, under Limits.LogitRows,", len(rows), a.device.limits.LogitRows)
	data := view[float32](a.bytes(field, b))
	for _, row := range rows {
		a.within("a row of "+field, int(row), len(data)/max(width, 1)-1)
	}
	return data
}

// gather copies rows to scratch, one after another.
func (d *backend) gather(in []float32, rows []int32, width int) []float32 {
	for i, row := range rows {
		copy(d.scratch.gathered[i*width:], in[int(row)*width:][:width])
	}
	return d.scratch.gathered
}

// projectTo writes x [rows, m.In] times m to out [rows, m.Out].
func (d *backend) projectTo(out, x []float32, rows int, m *matrix) {
	d.project(x, rows, m, stripWidth, func(_ *threadScratch, p patch) {
		for row := range p.rows {
			copy(out[(p.row+row)*m.Out:][p.column:m.Out], p.at(0, row))
		}
	})
}

func (d *backend) Head(op device.Head) {
	if !d.enter("Head") {
		return
	}
	a := d.operation()
	m := a.wideInputs(a.matrix("Weight", op.Weight, false))
	a.within("the matrix's Out, under Limits.Vocabulary,", m.Out, d.limits.Vocabulary)
	in := a.rowList("In", op.In, op.Rows, m.In)
	a.within("First", op.First, math.MaxInt32)
	if op.Sliced != 0 {
		d.slicedHead(a, op, in, m)
		return
	}
	out := a.floats("Out", op.Out, op.First+len(op.Rows), m.Out)
	a.distinct("In and Out", op.In, op.Out)
	if d.accept("Head", a.err) && len(op.Rows) > 0 {
		d.projectTo(out[op.First*m.Out:], d.gather(in, op.Rows, m.In), len(op.Rows), m)
	}
}

func (d *backend) Extend(op device.Extend) {
	if !d.enter("Extend") {
		return
	}
	a, rows := d.operation(), len(op.Rows)
	m, table := a.wideInputs(a.wholeStrips(op.Weight)), a.table(op.Table)
	width := m.Out
	a.require(table.In == width, "Table has rows of %d, and Weight %d outputs", table.In, width)
	in, out := a.rowList("In", op.In, op.Rows, m.In), a.floats("Out", op.Out, rows, width)
	a.distinct("In and Out", op.In, op.Out)
	n := a.norm("Norm", op.Norm, width)
	a.require(!n.centred, "Norm cannot be Centred")
	tokens := view[int32](a.bytes("Tokens", op.Tokens))
	a.require(len(op.Slots) == rows, "there are %d Rows and %d Slots", rows, len(op.Slots))
	for _, slot := range op.Slots {
		a.within("a slot", int(slot), len(tokens)-1)
	}
	if !d.accept("Extend", a.err) || rows == 0 {
		return
	}

	d.projectTo(out, d.gather(in, op.Rows, m.In), rows, m)
	d.pool.run(rows, 2*rows*width*gatherCost, func(_, i int) {
		scale := op.InScale.Factor()
		if op.NormsInput {
			scale *= d.kernels.inverseRoot(in[int(op.Rows[i])*m.In:][:m.In], n.epsilon)
		}
		state, embedding := out[i*width:][:width], d.scratch.gathered[i*width:][:width]
		table.readOutput(embedding, tokens[op.Slots[i]])
		d.kernels.blend(state, embedding, scale, op.TableScale.Factor())
		d.kernels.normalise(state, state, n)
		for j, x := range state {
			state[j] = x * float32(math.Erfc(float64(-x)/math.Sqrt2)/2)
		}
	})
}
