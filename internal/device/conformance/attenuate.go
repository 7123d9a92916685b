package conformance

import (
	"fmt"
	"slices"

	"hunch/internal/device"
)

func testAttenuation(s *suite) {
	f16, cache, counts := device.F16, s.idleCache(), s.someRows()
	for _, c := range []struct {
		matrix matrixCase
		width  int
	}{
		{dense(96, 160, device.BF16), 160}, {int4(256, 288, 128, f16).exactly(), 288}, {fp8(128, 96, 128), 96},
		{dense(160, 1, f16), 96}, {dense(64, 40, f16).exactly(), 320},
	} {
		s.sweep(s.newAttenuateProbe(c.matrix, c.width, slices.Max(counts)), cache, counts, true)
	}
}

type attenuateProbe struct {
	*suite
	cycle
	weights        weights
	in, values     table
	inputs, before [][]byte
	want           [][]bounded
}

func (s *suite) newAttenuateProbe(c matrixCase, width, rows int) *attenuateProbe {
	p := &attenuateProbe{
		suite: s, weights: s.newWeights(c),
		in: s.newTable(rows, c.In, s.activation), values: s.newTable(rows, width, s.activation),
	}
	inputs := s.inputs(c, distinctRows)
	for i := range inputs[1] {
		inputs[1][i] *= 256 // where a careless exponential overflows
	}
	p.inputs = encodeRows(inputs, s.activation)
	for _, sums := range s.product(inputs, p.weights) {
		before, want := s.normals(width, 1, s.activation), make([]bounded, width)
		for i, v := range before {
			want[i] = logistic(sums[i/(width/c.Out)]).times(bounded{value: v}).as(s.activation)
		}
		p.before, p.want = append(p.before, encode(before, s.activation)), append(p.want, want)
	}
	return p
}

func (p *attenuateProbe) load(b device.Batch) {
	p.first++
	p.in.fill(b.Rows, deal(p.cycle, p.inputs, b)...)
	p.values.fill(b.Rows, deal(p.cycle, p.before, b)...)
}

func (p *attenuateProbe) enqueue(b device.Batch) {
	p.dev.Attenuate(device.Attenuate{
		Rows: b.Rows, In: p.in.buffer, Weight: p.weights.matrix, Values: p.values.buffer, Width: p.values.width,
	})
}

func (p *attenuateProbe) verify(name string, b device.Batch) {
	p.values.expect(fmt.Sprintf("Attenuate %v, %s", p.weights, name), b.Rows, deal(p.cycle, p.want, b))
}

func testInvariantAttenuation(s *suite) {
	// So many inputs that a GPU divides their sums, and so many gates that some product's rounding shows their last bit.
	const width = 2112
	f16 := device.F16
	for _, c := range []matrixCase{int4(512, width, 128, f16), dense(1184, 96, f16), dense(128, 1, f16)} {
		in, values := s.normalFeed(c.In, s.activation), s.normalFeed(width, s.activation)
		op := device.Attenuate{In: in.buffer, Weight: s.newWeights(c).matrix, Values: values.buffer, Width: width}
		s.tryInvariant(rowwise{fmt.Sprint("Attenuate ", c), []feed{in, values}, []table{values.table},
			func(rows int, _ []int32) {
				op.Rows = rows
				s.dev.Attenuate(op)
			},
		}, s.idleCache())
	}
}
