package conformance

import (
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

// gates are Gemma's, gpt-oss's with a limit that many sums pass, and each part alone.
var gates = []device.Gate{
	{Curve: device.GELU, Scale: 0x1p-6}, {Curve: device.ClampedSiLU, Slope: 1.702, Limit: 1.25},
	{Curve: device.GELU}, {Scale: 0x1p-6},
}

func testGates(s *suite) {
	f16, cache, counts := device.F16, s.idleCache(), s.someRows()
	for i, gate := range gates {
		for _, c := range []matrixCase{dense(96, 128, f16).exactly(), int4(256, 192, 128, f16), fp8(128, 64, 128)} {
			s.sweep(s.newGatedProbe(c, gate, slices.Max(counts)), cache, counts, true)
		}
		if i < 2 {
			s.tryExperts(expertsCase{up: dense(64, 128, f16).exactly(), down: dense(64, 64, f16), gate: gate})
		}
	}
}

type gatedProbe struct {
	*suite
	cycle
	weights weights
	gate    device.Gate
	in, out table
	inputs  [][]byte
	want    [][]bounded
}

func (s *suite) newGatedProbe(c matrixCase, gate device.Gate, rows int) *gatedProbe {
	w, inputs, width := s.newGatedWeights(c), s.inputs(c, distinctRows), c.Out/2
	// Gates so large that a careless exponential overflows, in a row whose products fit F16 only once they are scaled.
	for i := range inputs[1] {
		inputs[1][i] *= 32 / math.Sqrt(float64(gate.Scale.Factor()))
	}
	return &gatedProbe{
		suite: s, weights: w, gate: gate, inputs: encodeRows(inputs, s.activation),
		want: s.gatedProduct(inputs, w, gate, nil),
		in:   s.newTable(rows, c.In, s.activation), out: s.newTable(rows, width, s.activation),
	}
}

// gatedProduct takes biases as in MixExperts.UpBias, or none.
func (s *suite) gatedProduct(inputs [][]float64, w weights, gate device.Gate, biases []float64) [][]bounded {
	want, width := s.product(inputs, w), w.Out/2
	parallel(len(want), func(r int) {
		for i := range width {
			g, u := want[r][i], want[r][width+i]
			if len(biases) > 0 {
				g, u = g.plus(bounded{value: biases[2*i]}), u.plus(bounded{value: biases[2*i+1]})
			}
			want[r][i] = gated(g, u, gate).scaled(gate.Scale).as(s.activation)
		}
		want[r] = want[r][:width]
	})
	return want
}

func gated(g, u bounded, gate device.Gate) bounded {
	switch limit := float64(gate.Limit); gate.Curve {
	case device.GELU:
		return tanhGELU(g).times(u)
	case device.ClampedSiLU:
		g.value, u.value = min(g.value, limit), max(min(u.value, limit), -limit)
		slope := bounded{value: float64(gate.Slope)}
		inverse := bounded{value: 1 / slope.value}.within(functionError)
		return silu(g.times(slope)).times(inverse).times(u.plus(bounded{value: 1}))
	default:
		return silu(g).times(u)
	}
}

func silu(x bounded) bounded {
	const steepest = 1.1
	y := bounded{x.value / (1 + math.Exp(-x.value)), steepest*x.bound + underflow}
	return y.within(2*functionError + 2*x.reach()*singleUnit)
}

// tanhGELU allows for 1 + tanh, whose error is absolute. That also covers the roundings of its argument, since z times
// the slope of tanh is below 1/2.
func tanhGELU(x bounded) bounded {
	const steepest = 1.13
	z := math.Sqrt(2/math.Pi) * (x.value + 0.044715*x.value*x.value*x.value)
	y := bounded{x.value / 2 * (1 + math.Tanh(z)), steepest*x.bound + functionError*x.reach()}
	return y.within(2 * functionError)
}

func (p *gatedProbe) load(b device.Batch) {
	p.first++
	p.in.fill(b.Rows, deal(p.cycle, p.inputs, b)...)
	p.out.fill(b.Rows)
}

func (p *gatedProbe) enqueue(b device.Batch) {
	p.dev.ProjectGated(device.ProjectGated{
		Rows: b.Rows, In: p.in.buffer, Weight: p.weights.matrix, Gate: p.gate, Out: p.out.buffer,
	})
}

func (p *gatedProbe) verify(name string, b device.Batch) {
	if p.gate != (device.Gate{}) {
		name = fmt.Sprintf("%+v, %s", p.gate, name)
	}
	p.out.expect(fmt.Sprintf("ProjectGated %v, %s", p.weights, name), b.Rows, deal(p.cycle, p.want, b))
}
