package conformance

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

// testRoute has exact scores, so that the choices are too, and ties are real.
func testRoute(s *suite) {
	for _, c := range []routeCase{
		{router: dense(96, 8, device.BF16), active: 2, normalised: true},
		{
			router: dense(pick(s, 2048, 256), limits.Experts, device.BF16), active: limits.ActiveExperts,
			normalised: true,
		},
		{router: dense(64, 60, device.F16), active: 4},
		{router: dense(32, 3, device.F32), active: 3},
		{router: dense(32, 33, device.F16), active: 1, normalised: true},
		{router: int4(128, 40, 32, device.F16), active: 8, normalised: true},
	} {
		s.tryRoute(c)
	}
}

type routeCase struct {
	router                  matrixCase
	active                  int
	normalised, bias, gains bool
}

func (s *suite) tryRoute(c routeCase) {
	counts := pick(s, []int{1, 2, 7, 8, 9, 64, 129, 300, 1100}, []int{1, 8, 130})
	s.sweep(s.newRouteProbe(c, slices.Max(counts)), s.idleCache(), counts, true)
}

type routeProbe struct {
	*suite
	cycle
	weights    weights
	op         device.Route
	in, routes table
	inputs     [][]byte
	want       []wantedRoute
}

// wantedRoute is empty for a row that is not finite.
type wantedRoute struct {
	experts []int32
	weights []bounded
}

func (s *suite) newRouteProbe(r routeCase, rows int) *routeProbe {
	c, active, normalised := r.router, r.active, r.normalised
	p := &routeProbe{
		suite: s, weights: s.newWeights(c.exactly()),
		in: s.newTable(rows, c.In, s.activation), routes: s.newTable(rows, 2*active, device.F32),
	}
	p.op = device.Route{
		In: p.in.buffer, Weight: p.weights.matrix, Active: active, Normalised: normalised, Routes: p.routes.buffer,
	}
	// In row 1 all experts tie, and row 2 has scores at which a careless exponential overflows.
	inputs := s.inputs(p.weights.matrixCase, distinctRows)
	clear(inputs[1])
	for i := range inputs[2] {
		inputs[2][i] *= 256
	}
	biases, gains := make([]float64, c.Out), s.newBias(c.Out, r.gains)
	if p.op.Gains = gains.buffer; r.bias {
		for i := range biases {
			biases[i] = float64(s.random.IntN(17)-8) / 4 // the scores stay exact
		}
		p.op.Bias = s.upload(encode(biases, device.F32))
	}
	for _, scores := range s.product(inputs, p.weights) {
		want := bestExperts(bias{values: biases}.addTo(scores), active, normalised)
		for i := 0; r.gains && i < active; i++ {
			want.weights[i] = want.weights[i].times(bounded{value: gains.values[want.experts[i]]})
		}
		p.want = append(p.want, want)
	}
	inputs[3][0], inputs[4][1], p.want[3], p.want[4] = math.NaN(), math.Inf(1), wantedRoute{}, wantedRoute{}
	p.inputs = encodeRows(inputs, s.activation)
	return p
}

func bestExperts(scores []bounded, active int, normalised bool) wantedRoute {
	order := firstBlocks(len(scores))
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(scores[b].value, scores[a].value) })
	if normalised {
		order = order[:active]
	}
	var shares []bounded
	var mass bounded
	for _, expert := range order {
		gap := scores[order[0]].value - scores[expert].value
		share := bounded{math.Exp(-gap), underflow}.within(functionError + 2*gap*singleUnit)
		shares, mass = append(shares, share), mass.plus(share)
	}
	inverse := bounded{1 / mass.value, 1/(mass.value-mass.bound) - 1/mass.value}.within(functionError)
	want := wantedRoute{experts: order[:active]}
	for _, share := range shares[:active] {
		want.weights = append(want.weights, share.times(inverse))
	}
	return want
}

func (p *routeProbe) load(b device.Batch) {
	p.first++
	p.in.fill(b.Rows, deal(p.cycle, p.inputs, b)...)
	p.routes.fill(b.Rows)
}

func (p *routeProbe) enqueue(b device.Batch) {
	p.op.Rows = b.Rows
	p.dev.Route(p.op)
}

func (p *routeProbe) verify(name string, b device.Batch) {
	name = fmt.Sprintf("Route %v to %d, %s", p.weights, p.op.Active, name)
	p.routes.expect(name, b.Rows, nil)
	got := make([]device.Choice, b.Rows*p.op.Active)
	s := p.suite
	s.must(name, s.dev.Read(device.Bytes(got), p.routes.buffer, 0))
	for row, want := range deal(p.cycle, p.want, b) {
		choices := got[row*p.op.Active:][:p.op.Active]
		if s.compared += len(choices); !want.allows(choices, p.weights.Out) {
			s.fail(name, fmt.Sprintf("row %d chose %v, want %v", row, choices, want))
			return
		}
	}
}

func (w wantedRoute) allows(choices []device.Choice, experts int) bool {
	taken := map[int32]bool{}
	for i, c := range choices {
		right := c.Expert >= 0 && int(c.Expert) < experts && !taken[c.Expert] && math.IsNaN(float64(c.Weight))
		if w.experts != nil {
			right = c.Expert == w.experts[i] && math.Abs(float64(c.Weight)-w.weights[i].value) <= w.weights[i].bound
		}
		if taken[c.Expert] = true; !right {
			return false
		}
	}
	return true
}
