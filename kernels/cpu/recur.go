package cpu

import (
	"slices"

	"hunch/internal/device"
)

// A state is a cell for each layer and key head, and so are the inputs of a pending row. Cells follow each other
// across the blocks of a table. A task copies one to scratch, takes its sequence's tokens through it one by one, and
// copies it back, so no cut of a text changes any arithmetic.

// recurrence is a checked Recur.
type recurrence struct {
	*backend
	device.StateShape
	group      int // value heads for each key head
	layer      int
	arena      []byte
	blockBytes int

	taps, logRates, rateBias []float32
	norm                     norm
	// sums and gates are the two products.
	sums, gates, out []float32
}

func (d *backend) Recur(op device.Recur) {
	a, shape := d.operation(), op.Cache.State
	m, gates := a.projection(op.Weight, false), a.wideInputs(a.matrix("Gates", op.Gates, false))
	a.keep(op.Cache.Check())
	a.keep(shape.Check())
	a.within("Layer", op.Layer, shape.Layers-1)
	a.within("the state's Width, under Limits.RecurrentWidth,", shape.Width(), d.limits.RecurrentWidth)
	a.require(gates.In == m.In && gates.Out == 2*shape.ValueHeads && m.Out+gates.Out == shape.Width(),
		"matrices of %+v and %+v do not fit the state %+v", m.MatrixShape, gates.MatrixShape, shape)
	a.require(op.Norm.Weight != nil, "Norm needs a Weight")
	in := a.floats("In", op.In, op.Rows, m.In)
	a.distinct("In and Out", op.In, op.Out)
	r := &recurrence{
		backend: d, StateShape: shape, group: shape.ValueHeads / max(shape.KeyHeads, 1), layer: op.Layer,
		arena: a.bytes("Cache.Arena", op.Cache.Arena), blockBytes: int(op.Cache.BlockBytes),
		taps:     a.floats("Taps", op.Taps, shape.Channels(), shape.Taps),
		logRates: a.floats("LogRates", op.LogRates, 1, shape.ValueHeads),
		rateBias: a.floats("RateBias", op.RateBias, 1, shape.ValueHeads),
		norm:     a.plainNorm("Norm", op.Norm, shape.HeadSize),
		out:      a.floats("Out", op.Out, op.Rows, shape.ValueHeads*shape.HeadSize),
	}

	d.submit(a, step{name: "Recur", rows: op.Rows, cache: &op.Cache, run: func() error {
		b, rows := &d.batch, len(d.batch.live)
		r.sums, r.gates = d.scratch.recurrent[:rows*m.Out], d.scratch.recurrent[rows*m.Out:][:rows*gates.Out]
		d.projectTo(r.sums, in, rows, m)
		d.projectTo(r.gates, in, rows, gates)
		const passes = 4 // over a matrix, for each token
		cost := passes * rows * r.ValueHeads * r.HeadSize * r.HeadSize
		d.pool.run(len(b.sequences)*r.KeyHeads, cost, func(thread, task int) {
			i := task / r.KeyHeads
			r.follow(r.newCell(&d.scratch.threads[thread].cell, task%r.KeyHeads), &b.sequences[i], b.firstRows[i])
		})
		d.poisonPadding(r.out)
		return nil
	}})
}

// follow takes a sequence's accepted rows, and then its new ones, through a cell.
func (r *recurrence) follow(c cell, s *device.Sequence, firstRow int) {
	t, index := s.State, r.layer*r.KeyHeads+c.head
	inputsOf := func(pending int) int { return pending*r.Layers*r.KeyHeads + index }
	first, end := s.Start-t.Accepted, s.Start+s.Count
	switch {
	case first == 0:
		clear(c.state)
	case len(t.From) > 0:
		r.load(c.state, t.From, index)
	default:
		r.load(c.state, t.Blocks, index)
	}
	for position, committed := first, end-t.Pending; ; position++ {
		for _, save := range t.Saves {
			if save.Position == position {
				r.store(c.state, save.Blocks, index)
			}
		}
		if position == committed {
			r.store(c.state, t.Blocks, index)
		}
		switch row := firstRow + position - s.Start; {
		case position == end:
			return
		case position < s.Start:
			r.load(c.input, t.Inputs, inputsOf(position-first))
			c.advance()
		default:
			if c.gather(row); position >= committed {
				r.store(c.input, t.Inputs, inputsOf(position-committed))
			}
			c.advance()
			c.emit(row)
		}
	}
}

func (r *recurrence) load(x []float32, table []int32, index int) {
	r.eachPiece(x, table, index, func(own, stored []byte) int { return copy(own, stored) })
}

func (r *recurrence) store(x []float32, table []int32, index int) {
	r.eachPiece(x, table, index, func(own, stored []byte) int { return copy(stored, own) })
}

// eachPiece pairs x with one of a table's cells of its size, block by block.
func (r *recurrence) eachPiece(x []float32, table []int32, index int, move func(own, stored []byte) int) {
	own := device.Bytes(x)
	for at := index * len(own); len(own) > 0; {
		block := r.arena[int(table[at/r.blockBytes])*r.blockBytes:][:r.blockBytes]
		moved := move(own, block[at%r.blockBytes:])
		own, at = own[moved:], at+moved
	}
}

func cloneState(t device.State) *device.State {
	t.Blocks, t.From, t.Inputs = slices.Clone(t.Blocks), slices.Clone(t.From), slices.Clone(t.Inputs)
	t.Saves = slices.Clone(t.Saves)
	for i, save := range t.Saves {
		t.Saves[i].Blocks = slices.Clone(save.Blocks)
	}
	return &t
}
