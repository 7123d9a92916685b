package conformance

import (
	"bytes"
	"fmt"
	"slices"

	"hunch/internal/device"
)

// recurProbe takes texts through every layer of a cache. The layers have the same weights and inputs, so one that
// meets another's state finds it a pass ahead.
type recurProbe struct {
	*arena
	reference deltaLayer
	op        device.Recur
	name      string
	inputs    [][]byte // the distinct rows, and then one of NaN
	in, out   table
	graphs    map[int]device.Graph // by rows
}

const (
	// notFinite stands in a text for the row of NaN.
	notFinite   = distinctRows
	mostPending = 24
)

func (s *suite) newRecurProbe(c matrixCase, state device.StateShape, rows int) *recurProbe {
	const states = 16
	shape := geometry(1, 1, 64, device.F16, device.F16)
	shape.State = state
	// Blocks are as small as those of a tiny model, or end in the middle of heads.
	blockTokens := 16 * (1 + int(state.Bytes()>>16))
	paging := device.Paging{}.With(state, int64(blockTokens)*shape.TokenBytes())
	a := s.newArena(shape, blockTokens, states*(paging.State()+paging.Inputs(mostPending)), 0)

	c.Out = state.Width() - 2*state.ValueHeads
	g := dense(c.In, 2*state.ValueHeads, device.F16).exactly()
	w, gates, inputs := s.newWeights(c, state.Channels()), s.newWeights(g, state.ValueHeads), s.inputs(c, distinctRows)
	gates.exact = c.exact
	l := deltaLayer{
		StateShape: state, activation: s.activation, sums: s.product(inputs, w), gates: s.product(inputs, gates),
		taps:     s.normals(state.Channels()*state.Taps, 0.7, device.F32),
		rateBias: s.newBias(state.ValueHeads, true).values, norm: s.newNorm(state.HeadSize, 4e-3, extras{}),
	}
	for _, row := range l.sums {
		allAs(row, s.activation)
	}
	for h := range state.ValueHeads {
		l.logRates = append(l.logRates, []float64{-2, 0, 3, -1}[h%4])
	}
	p := &recurProbe{
		arena: a, reference: l, name: fmt.Sprintf("Recur %v, %+v", c, state), graphs: map[int]device.Graph{},
		in: s.newTable(rows, c.In, s.activation), out: s.newTable(rows, state.ValueHeads*state.HeadSize, s.activation),
	}
	p.inputs = append(encodeRows(inputs, s.activation), poison(p.in.rowBytes()))
	single := func(values []float64) device.Buffer { return s.upload(encode(values, device.F32)) }
	p.op = device.Recur{
		In: p.in.buffer, Weight: w.matrix, Gates: gates.matrix, Taps: single(l.taps), LogRates: single(l.logRates),
		RateBias: single(l.rateBias), Norm: l.norm.Norm, Cache: a.Cache, Out: p.out.buffer,
	}
	return p
}

func (p *recurProbe) take(count int) (blocks []int32) {
	for _, block := range p.free[:count] {
		blocks = append(blocks, int32(block))
	}
	p.free = p.free[count:]
	return blocks
}

// reader is a sequence, with its part of the next pass.
type reader struct {
	device.State
	text  []int
	count int
}

// newReader goes on from a saved state of a text, or with neither from the start.
func (p *recurProbe) newReader(text []int, from device.Save) *reader {
	paging := p.Paging()
	return &reader{text: slices.Clone(text[:from.Position]), State: device.State{
		From: from.Blocks, Blocks: p.take(paging.State()), Inputs: p.take(paging.Inputs(mostPending)),
	}}
}

func (p *recurProbe) draw(count int) []int {
	rows := make([]int, count)
	for i := range rows {
		rows[i] = p.random.IntN(distinctRows)
	}
	return rows
}

// next accepts some of the rows that were pending, and adds others.
func (r *reader) next(accepted int, rows []int, pending int) *reader {
	r.text = append(r.text[:len(r.text)-r.Pending+accepted], rows...)
	r.Accepted, r.count, r.Pending = accepted, len(rows), pending
	return r
}

func (p *recurProbe) save(r *reader, position int) device.Save {
	r.Saves = append(r.Saves, device.Save{Position: position, Blocks: p.take(p.Paging().State())})
	return r.Saves[len(r.Saves)-1]
}

// pass replays a graph, and leaves the last layer's result in out.
func (p *recurProbe) pass(padding int, readers ...*reader) (name string, b device.Batch) {
	var rows [][]byte
	writable := map[int32]bool{}
	for _, r := range readers {
		start, state := len(r.text)-r.count, r.State
		// Nothing here touches keys or values.
		unused := make([]int32, p.BlocksFor(len(r.text)))
		b.Sequences = append(b.Sequences, device.Sequence{Start: start, Count: r.count, Blocks: unused, State: &state})
		for _, row := range r.text[start:] {
			rows = append(rows, p.inputs[row])
		}
		written := slices.Concat(r.Blocks, r.Inputs[:p.Paging().Inputs(r.Pending)])
		for _, save := range r.Saves {
			written = append(written, save.Blocks...)
		}
		for _, block := range written {
			writable[block] = true
		}
		r.From, r.Saves = nil, nil
	}
	b = p.batch(padding, b.Sequences...)
	name = p.name + ", " + describe(b)
	p.in.fill(b.Rows, rows...)
	p.out.fill(b.Rows)
	before, graph := p.snapshot(name), p.graph(b.Rows)
	p.dev.SetBatch(b)
	p.dev.Replay(graph)
	after, size := p.snapshot(name), int(p.BlockBytes)
	for block := range p.blocks {
		if !writable[int32(block)] && !bytes.Equal(before[block*size:][:size], after[block*size:][:size]) {
			p.fail(name, fmt.Sprintf("block %d changed, which no sequence may write", block))
		}
	}
	return name, b
}

func (p *recurProbe) graph(rows int) device.Graph {
	if p.graphs[rows] == nil {
		op := p.op
		graph, err := p.dev.Record(func() {
			for op.Rows, op.Layer = rows, 0; op.Layer < p.State.Layers; op.Layer++ {
				p.dev.Recur(op)
			}
		})
		p.must("recording "+p.name, err)
		p.graphs[rows] = graph
	}
	return p.graphs[rows]
}

// check is pass, and holds the result to the reference.
func (p *recurProbe) check(what string, padding int, readers ...*reader) {
	name, b := p.pass(padding, readers...)
	var want [][]bounded
	for _, r := range readers {
		rows := make([][]bounded, len(r.text))
		copy(rows, p.reference.results(r.text[:slices.Index(append(slices.Clone(r.text), notFinite), notFinite)]))
		want = append(want, rows[len(r.text)-r.count:]...)
	}
	p.out.expect(name+", "+what, b.Rows, want)
}
