package conformance

import (
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

// attentionProbe runs ProjectQKV and then Attend on one layer: the cache's layout is private to the back end, so only
// Attend can show what was stored. Attend gets queries of its own, aimed at the keys that faults tend to lose.
type attentionProbe struct {
	*arena
	projection                  projection
	layer, rows                 int
	in, projected, queries, out table
	// spoiled rows of the next batch get inputs that are not finite.
	spoiled map[int]float64

	before                 []byte
	wantProjected, wantOut [][]bounded
}

func (a *arena) newAttentionProbe(p projection, layer, rows int) *attentionProbe {
	width := a.QueryHeads * a.HeadSize
	return &attentionProbe{
		arena: a, projection: p, layer: layer, rows: rows,
		in: a.newTable(rows, p.op.Weight.Shape().In, a.activation), projected: a.newTable(rows, width, a.activation),
		queries: a.newTable(rows, width, a.activation), out: a.newTable(rows, width, a.activation),
	}
}

// run checks a batch of new sequences.
func (p *attentionProbe) run(padding int, spans ...span) {
	sequences := p.sequences(spans...)
	p.storePrefixes(sequences)
	p.check(p.batch(padding, sequences...))
}

func (p *attentionProbe) check(b device.Batch) { p.try(describe(b), p, b) }

// storePrefixes fills the cache up to each sequence's Start, in batches as full as they can be.
func (p *attentionProbe) storePrefixes(sequences []device.Sequence) {
	var chunks []device.Sequence
	room := p.rows
	for _, sequence := range sequences {
		for start := 0; start < sequence.Start; {
			count := min(room, sequence.Start-start)
			chunks = append(chunks, device.Sequence{Start: start, Count: count, Blocks: sequence.Blocks})
			start += count
			if room -= count; room == 0 {
				p.store(p.batch(0, chunks...))
				chunks, room = nil, p.rows
			}
		}
	}
	if len(chunks) > 0 {
		p.store(p.batch(0, chunks...))
	}
}

// store runs ProjectQKV alone.
func (p *attentionProbe) store(b device.Batch) {
	p.loadInputs(b)
	p.dev.SetBatch(b)
	p.project(b)
}

func (p *attentionProbe) project(b device.Batch) {
	op := p.projection.op
	op.Rows, op.In, op.Cache, op.Layer, op.Queries = b.Rows, p.in.buffer, b.Cache, p.layer, p.projected.buffer
	if p.projection.keysOnly {
		op.Queries = nil
	}
	p.dev.ProjectQKV(op)
}

func (p *attentionProbe) loadInputs(b device.Batch) {
	var positions []int
	var places []place
	for _, sequence := range b.Sequences {
		for position := sequence.Start; position < sequence.Start+sequence.Count; position++ {
			positions, places = append(positions, position), append(places, p.place(p.layer, sequence, position))
		}
	}
	// Padding gets ordinary inputs: NaN would not show if it were stored over poison.
	inputs := p.projection.inputs(b.Rows)
	heads := p.projection.heads(inputs[:len(positions)], positions)
	queryWidth, kvWidth := p.QueryHeads*p.HeadSize, p.KVHeads*p.HeadSize
	entries := make([]*entry, len(heads))
	parallel(len(heads), func(r int) {
		kv := slices.Clone(heads[r][queryWidth:])
		for i := range kvWidth {
			kv[i], kv[kvWidth+i] = kv[i].stored(p.Keys), kv[kvWidth+i].stored(p.Values)
		}
		entries[r], heads[r] = &entry{kv[:kvWidth], kv[kvWidth:]}, allAs(heads[r][:queryWidth], p.activation)
	})
	for r, value := range p.spoiled {
		inputs[r][0], entries[r], heads[r] = value, nil, nil
	}
	for r, e := range entries {
		p.entries[places[r]] = e
	}
	p.spoiled, p.wantProjected = nil, heads
	p.in.fill(b.Rows, encodeRows(inputs, p.activation)...)
}

func (p *attentionProbe) load(b device.Batch) {
	p.before = p.snapshot("storing earlier tokens in " + p.String())
	p.loadInputs(b)
	size, group, live := p.HeadSize, p.QueryHeads/p.KVHeads, b.LiveRows()
	queries, contexts := make([][]float64, live), make([][]*entry, live)
	encoded := make([][]byte, live)
	p.wantOut = make([][]bounded, live)
	row := 0
	for _, sequence := range b.Sequences {
		context := p.context(p.layer, sequence)
		// A row that can see a spoiled token keeps its poisoned queries, and its result is unspecified.
		for position := sequence.Start; position < len(context); position++ {
			r := row + position - sequence.Start
			for h := range p.QueryHeads {
				queries[r] = append(queries[r], p.aim(context, position, h/group)...)
			}
			contexts[r], encoded[r] = context[p.firstSeen(position):position+1], encode(queries[r], p.activation)
			p.wantOut[r] = make([]bounded, p.QueryHeads*size)
		}
		row += sequence.Count
	}
	parallel(live*p.QueryHeads, func(i int) {
		if r, h := i/p.QueryHeads, i%p.QueryHeads; contexts[r] != nil {
			sink := math.Inf(-1)
			if sinks := p.projection.sinks.values; sinks != nil {
				sink = sinks[h]
			}
			head := attend(queries[r][h*size:][:size], contexts[r], h/group*size, sink, p.activation)
			for j, v := range head {
				p.wantOut[r][h*size+j] = v.scaled(p.projection.outScale).as(p.activation)
			}
		}
	})
	p.queries.fill(b.Rows, encoded...)
	p.projected.fill(b.Rows)
	p.out.fill(b.Rows)
}

func (p *attentionProbe) firstSeen(position int) int {
	if p.Window == 0 {
		return 0
	}
	return max(position+1-p.Window, 0)
}

// aim draws one head's query. Among thousands of keys a random query notices no single one, so most queries also give
// about half of their weight to one: the row's own, the next (which is hidden from it), the first, or any. In a
// window, the one before the first is hidden too.
func (p *attentionProbe) aim(context []*entry, position, kvHead int) []float64 {
	first := p.firstSeen(position)
	seen := position + 1 - first
	targets := []int{position, position, min(position+1, len(context)-1), first, first + p.random.IntN(seen)}
	if first > 0 {
		targets = append(targets, first-1, first)
	}
	key := context[targets[p.random.IntN(len(targets))]].keys[kvHead*p.HeadSize:][:p.HeadSize]
	squares := 0.0
	for _, k := range key {
		squares += k.value * k.value
	}
	keySize := math.Sqrt(squares / float64(p.HeadSize))
	spread, score := 0.5, 1+math.Log(float64(seen))
	if p.random.IntN(3) == 0 {
		spread, score = 2.5, 0
	}
	query := make([]float64, p.HeadSize)
	for i, k := range key {
		along := score * math.Sqrt(float64(p.HeadSize)) * k.value / squares
		query[i] = round(along+spread*p.random.NormFloat64()/keySize, p.activation)
	}
	return query
}

// attend is one head's attention. Its keys and values begin at first in every entry. A sink of −Inf is none.
func attend(query []float64, context []*entry, first int, sink float64, activation device.DType) []bounded {
	size := len(query)
	// A back end with F16 activations may round the scaled query, and the weights as shares of the largest.
	var rounding, floor float64
	if activation == device.F16 {
		rounding, floor = halfUnit, halfFloor
	}
	scale, scoreError := 1/math.Sqrt(float64(size)), rounding+float64(size+4)*singleUnit
	scores, top := make([]bounded, len(context)), math.Inf(-1)
	for j, e := range context {
		var sum, magnitude, doubt float64
		for i, k := range e.keys[first:][:size] {
			sum += query[i] * k.value
			magnitude += math.Abs(query[i] * k.value)
			doubt += math.Abs(query[i]) * k.bound
		}
		scores[j] = bounded{sum * scale, (doubt + scoreError*(magnitude+doubt)) * scale}
		top = max(top, sum*scale)
	}

	// A weight passes through an exponential, a sum over all keys, and a rescaling for each tile of them.
	keys := float64(len(context))
	weightError := rounding + 4*functionError + (keys+keys/4+4*math.Abs(top))*singleUnit
	out := make([]bounded, size)
	var total, totalBound float64
	for j, e := range context {
		weight := math.Exp(scores[j].value - top)
		slack := weight*math.Expm1(scores[j].bound+weightError) + floor
		total, totalBound = total+weight, totalBound+slack
		for i, v := range e.values[first:][:size] {
			out[i].value += weight * v.value
			out[i].bound += slack*math.Abs(v.value) + (weight+slack)*v.bound
		}
	}
	if !math.IsInf(sink, -1) {
		weight := math.Exp(sink - top)
		total, totalBound = total+weight, totalBound+weight*math.Expm1(weightError+2*math.Abs(sink)*singleUnit)
		for i := range out {
			out[i].bound += underflow * total // all keys may be in that tail
		}
	}
	for i, sum := range out {
		value := sum.value / total
		out[i] = bounded{value, (sum.bound + math.Abs(value)*totalBound) / (total - totalBound)}
	}
	return out
}

func (p *attentionProbe) enqueue(b device.Batch) {
	p.project(b)
	p.dev.Attend(device.Attend{
		Rows: b.Rows, Queries: p.queries.buffer, Cache: b.Cache, Layer: p.layer, Sliding: p.projection.op.Sliding,
		Sinks: p.projection.sinks.buffer, OutScale: p.projection.outScale, Out: p.out.buffer,
	})
}

func (p *attentionProbe) verify(name string, b device.Batch) {
	name = fmt.Sprintf("%v, layer %d, %s, %s", p.arena, p.layer, p.projection.name, name)
	p.projected.expect("ProjectQKV "+name+", Queries", b.Rows, p.wantProjected)
	p.audit("ProjectQKV "+name+", arena", p.layer, b, p.before)
	p.out.expect("Attend "+name, b.Rows, p.wantOut)
}
