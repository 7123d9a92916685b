package conformance

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

// expertsCase describes the two stacks of a mixture.
type expertsCase struct {
	up, down      matrixCase
	count, active int
	gate          device.Gate
	// extras has the scale and the sandwich, and its bias stands for those of both products.
	extras extras
}

// routing gives a row's experts.
type routing struct {
	name    string
	experts func(row int) []int
}

// testExperts has groups of every size from none to all rows, which cross the tiles and blocks of a grouped product.
func testExperts(s *suite) {
	f16, bf16 := device.F16, device.BF16
	for _, c := range []expertsCase{
		{up: dense(96, 128, bf16).exactly(), down: dense(64, 96, bf16), count: 8, active: 2},
		{up: dense(64, 64, f16), down: dense(32, 64, f16), count: 5, active: 1, extras: extras{scale: 0.22}},
		{up: int4(256, 256, 128, f16).exactly(), down: int4(128, 256, 128, f16), count: 6, active: 3},
		{
			up: int4(96, 192, 32, f16).exactly().reordered(), down: int4(96, 96, 32, f16).reordered(),
			count: 3, active: 3,
		},
		{up: fp8(256, 256, 128).exactly(), down: fp8(128, 256, 128), count: 4, active: 2},
		{up: fp8(32, 64, 32).exactly(), down: fp8(32, 32, 32), count: limits.Experts, active: limits.ActiveExperts},
	} {
		s.tryExperts(c)
	}
	s.tryExpertsInAGraph()
}

// tryExperts takes 2 of 5 experts, unless the case says otherwise.
func (s *suite) tryExperts(c expertsCase) {
	c.count, c.active = cmp.Or(c.count, 5), cmp.Or(c.active, 2)
	counts := pick(s, []int{1, 2, 3, 8, 17, 64, 129, 300, 1100}, []int{1, 8, 130})
	p, cache := s.newExpertsProbe(c, slices.Max(counts)), s.idleCache()
	for _, p.routing = range p.routings() {
		s.sweep(p, cache, counts, true)
	}
}

func (p *expertsProbe) routings() []routing {
	anyOf := func(first, step int) []int {
		experts := p.random.Perm((p.count - first + step - 1) / step)[:p.active]
		for i := range experts {
			experts[i] = first + step*experts[i]
		}
		return experts
	}
	return []routing{
		{"spread", func(int) []int { return anyOf(0, 1) }},
		{"all rows on the last", func(int) []int { return anyOf(p.count-p.active, 1) }},
		{"empty experts between", func(int) []int { return anyOf(0, p.count/p.active) }},
		{"one row apart", func(row int) []int {
			if row == 0 {
				return anyOf(p.count-p.active, 1)
			}
			return p.random.Perm(p.active)
		}},
	}
}

// tryExpertsInAGraph replays one recording over batches that wake different experts.
func (s *suite) tryExpertsInAGraph() {
	const rows = 24
	route := s.newRouteProbe(routeCase{router: dense(64, 8, device.F16), active: 2, normalised: true}, rows)
	mix := s.newExpertsProbe(expertsCase{
		up: int4(128, 128, 32, device.F16).exactly(), down: int4(64, 128, 32, device.F16), count: 8, active: 2,
	}, rows)
	b := device.Batch{Rows: rows, Cache: s.idleCache()}
	graph, err := s.dev.Record(func() { route.enqueue(b); mix.enqueue(b) })
	s.must("Record", err)
	for i, routing := range mix.routings() {
		mix.routing = routing
		b.Sequences = []device.Sequence{{Count: []int{rows, 1, 17, 9}[i], Blocks: firstBlocks(2)}}
		route.load(b)
		mix.load(b)
		s.dev.SetBatch(b)
		s.dev.Replay(graph)
		route.verify("replayed on "+describe(b), b)
		mix.verify("replayed on "+describe(b), b)
	}
}

type expertsProbe struct {
	*suite
	cycle
	expertsCase
	routing  routing
	op       device.MixExperts
	norm     norm
	sandwich sandwich
	// The results replace the inputs, as they do in a model.
	rows, routes, residual table
	inputs                 [][]byte
	outputs                [][][]bounded // [expert][distinct row][hidden]
	wantResidual, wantOut  [][]bounded
}

func (s *suite) newExpertsProbe(c expertsCase, rows int) *expertsProbe {
	hidden, inputs := c.up.In, s.inputs(c.up, distinctRows)
	p := &expertsProbe{
		suite: s, expertsCase: c, norm: s.newNorm(hidden, 1e-5, extras{}), inputs: encodeRows(inputs, s.activation),
		rows: s.newTable(rows, hidden, s.activation), residual: s.newTable(rows, hidden, device.F32),
		routes: s.newTable(rows, 2*c.active, device.F32),
	}
	up, ups := s.newStack(c.up, c.count, true)
	down, downs := s.newStack(c.down, c.count, false)
	upBias, downBias := s.newBias(c.count*c.up.Out, c.extras.bias), s.newBias(c.count*hidden, c.extras.bias)
	for expert := range c.count {
		inner := s.gatedProduct(inputs, ups[expert], c.gate, upBias.part(expert, c.count).values)
		outputs := s.productOfBounded(inner, downs[expert])
		for _, output := range outputs {
			downBias.part(expert, c.count).addTo(output)
		}
		p.outputs = append(p.outputs, outputs)
	}
	p.sandwich = s.newSandwich(c.extras, hidden, rows)
	p.op = device.MixExperts{
		In: p.rows.buffer, Routes: p.routes.buffer, Active: c.active, Up: up, Down: down, Scale: c.extras.scale,
		UpBias: upBias.buffer, DownBias: downBias.buffer, Gate: c.gate, Sandwich: p.sandwich.Sandwich,
		Norm: p.norm.Norm, Residual: p.residual.buffer, Out: p.rows.buffer,
	}
	return p
}

// newStack sets the experts from the last to the first.
func (s *suite) newStack(c matrixCase, count int, gated bool) (device.Stack, []weights) {
	stack, err := s.dev.NewStack(device.StackShape{MatrixShape: c.MatrixShape, Count: count, Gated: gated})
	s.must("NewStack", err)
	experts, widths := make([]weights, count), []int{c.Out}
	if gated {
		widths = []int{c.Out / 2, c.Out / 2}
	}
	for i := range slices.Backward(experts) {
		experts[i] = s.assemble(c, widths, func(parts ...device.HostMatrix) (device.Matrix, error) {
			return expertOf{stack}, s.dev.SetExpert(stack, i, parts...)
		})
	}
	return stack, experts
}

type expertOf struct{ stack device.Stack }

func (e expertOf) Shape() device.MatrixShape { return e.stack.Shape().MatrixShape }

// productOfBounded is product for inputs that are themselves known only within bounds.
func (s *suite) productOfBounded(inputs [][]bounded, w weights) [][]bounded {
	values, bounds := make([][]float64, len(inputs)), make([][]float64, len(inputs))
	for r, row := range inputs {
		for _, x := range row {
			values[r], bounds[r] = append(values[r], x.value), append(bounds[r], x.bound)
		}
	}
	// No weight and no sum is off by as much as this share, so it covers what those errors do to the inputs'.
	const slack = 1 + 0x1p-8
	sums := s.product(values, w)
	for r := range sums {
		for out := range sums[r] {
			sums[r][out].bound += slack * length(bounds[r]) * length(w.values[out])
		}
	}
	return sums
}

func (p *expertsProbe) load(b device.Batch) {
	p.first++
	var routes, before [][]byte
	p.wantResidual, p.wantOut = nil, nil
	for row := range b.LiveRows() {
		var choices []device.Choice
		for _, expert := range p.routing.experts(row) {
			choices = append(choices, device.Choice{Expert: int32(expert), Weight: 0.1 + p.random.Float32()})
		}
		stream := p.normals(p.up.In, 1, device.F32)
		input := (p.first + row) % distinctRows
		sums := p.mix(stream, choices, p.extras.scale, input)
		if p.extras.sandwich {
			alone := p.mix(make([]float64, len(stream)), choices, 0, input)
			sums = p.sandwich.close(stream, alone, p.extras.scale, input)
		}
		routes, before = append(routes, device.Bytes(choices)), append(before, encode(stream, device.F32))
		p.wantResidual = append(p.wantResidual, sums)
		p.wantOut = append(p.wantOut, allAs(p.norm.apply(sums), p.activation))
	}
	p.rows.fill(b.Rows, deal(p.cycle, p.inputs, b)...)
	p.sandwich.load(p.cycle, b)
	p.routes.fill(b.Rows, routes...)
	p.residual.fill(b.Rows, before...)
}

// mix adds the experts' outputs for one of the distinct rows to a stream, in any order.
func (p *expertsProbe) mix(stream []float64, choices []device.Choice, scale device.Scale, input int) []bounded {
	sums := make([]bounded, len(stream))
	for i, x := range stream {
		sum, size := bounded{value: x}, math.Abs(x)
		for _, c := range choices {
			term := p.outputs[c.Expert][input][i].times(bounded{value: float64(c.Weight)}).scaled(scale)
			sum, size = bounded{sum.value + term.value, sum.bound + term.bound}, size+term.reach()
		}
		sums[i] = bounded{sum.value, sum.bound + float64(len(choices))*singleUnit*size}
	}
	return sums
}

func (p *expertsProbe) enqueue(b device.Batch) {
	p.op.Rows = b.Rows
	p.dev.MixExperts(p.op)
}

func (p *expertsProbe) verify(name string, b device.Batch) {
	name = fmt.Sprintf("MixExperts %v%v, %d of %d, %s, %s", p.up, p.extras, p.active, p.count, p.routing.name, name)
	earlier := p.failures
	if p.residual.expect(name+", Residual", b.Rows, p.wantResidual); p.failures == earlier {
		p.rows.expect(name+", Out", b.Rows, p.wantOut)
	}
}
