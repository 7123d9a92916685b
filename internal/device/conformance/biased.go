package conformance

import (
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

// The extras of models that have biases everywhere, and norm before or after each block.
var (
	layerNorm = extras{bias: true, normBias: true, centred: true}
	postNorm  = extras{bias: true, normBias: true, centred: true, normsResidual: true}
)

type rectifiedProbe struct {
	*suite
	cycle
	weights weights
	bias    bias
	in, out table
	inputs  [][]byte
	want    [][]bounded // nil for a row that is all NaN
}

func (s *suite) newRectifiedProbe(c matrixCase, biased bool, rows int) *rectifiedProbe {
	p := &rectifiedProbe{
		suite: s, weights: s.newWeights(c), bias: s.newBias(c.Out, biased),
		in: s.newTable(rows, c.In, s.activation), out: s.newTable(rows, c.Out, s.activation),
	}
	inputs := s.inputs(c, distinctRows)
	p.want = s.product(inputs, p.weights)
	for _, sums := range p.want {
		for i, sum := range p.bias.addTo(sums) {
			sums[i] = bounded{max(sum.value, 0), sum.bound}.as(s.activation)
			if sum.value < -sum.bound {
				sums[i] = bounded{}
			}
		}
	}
	const spoiled = 5
	inputs[spoiled][0], p.want[spoiled] = math.NaN(), nil
	if c.rounded { // its scale is infinite, and its other inputs become 0
		inputs[spoiled+1][c.In-1], p.want[spoiled+1] = math.Inf(-1), nil
	}
	p.inputs = encodeRows(inputs, s.activation)
	return p
}

func (p *rectifiedProbe) load(b device.Batch) {
	p.first++
	p.in.fill(b.Rows, deal(p.cycle, p.inputs, b)...)
	p.out.fill(b.Rows)
}

func (p *rectifiedProbe) enqueue(b device.Batch) {
	p.dev.ProjectRectified(device.ProjectRectified{
		Rows: b.Rows, In: p.in.buffer, Weight: p.weights.matrix, Bias: p.bias.buffer, Out: p.out.buffer,
	})
}

func (p *rectifiedProbe) verify(name string, b device.Batch) {
	name = fmt.Sprintf("ProjectRectified %v%v, %s", p.weights, extras{bias: p.bias.buffer != nil}, name)
	want := deal(p.cycle, p.want, b)
	p.out.expect(name, b.Rows, want)
	for r := range min(len(want), distinctRows) {
		if want[r] != nil {
			continue
		}
		row := p.download(name, p.out.buffer, int64(r*p.out.rowBytes()), p.out.rowBytes())
		for i := range p.out.width {
			if got := decode(row, i, p.activation); !math.IsNaN(got) {
				p.fail(name, fmt.Sprintf("[%d,%d] got %g want NaN", r, i, got))
				break
			}
		}
	}
}

// someRows reach every path that a GPU has for a product.
func (s *suite) someRows() []int {
	return pick(s, []int{1, 6, 16, 40, 72, 128, 129, 256, 300, 520}, []int{1, 21, 136, 392})
}

// testBiased is about biases, learned positions, LayerNorm and ReLU: together, and each alone.
func testBiased(s *suite) {
	alone := []extras{{bias: true}, {normBias: true}, {centred: true}}
	for _, e := range append(alone, extras{noNorm: true}, extras{bias: true, noNorm: true}) {
		s.tryEmbed(dense(96, 301, device.F16), e)
	}
	s.tryEmbed(dense(pick(s, 2560, 288), 19, device.BF16), layerNorm)

	cache, counts := s.idleCache(), s.someRows()
	rows := slices.Max(counts)
	for _, e := range append(alone, extras{normsResidual: true}) {
		s.sweep(s.newResidualProbe(dense(96, 160, device.F16), e, 40), cache, []int{1, 40}, true)
	}
	for i, c := range []matrixCase{
		dense(96, 160, device.F16), int4(256, 288, 128, device.F16), int4(96, 32, 32, device.F16),
		dense(64, pick(s, 2560, 1056), device.BF16).exactly(),
		int4(pick(s, 4096, 1024), 96, 128, device.F16).exactly(),
	} {
		s.sweep(s.newResidualProbe(c, layerNorm, rows), cache, counts, true)
		s.sweep(s.newResidualProbe(c, postNorm, rows), cache, counts, false)
		s.sweep(s.newRectifiedProbe(c, i != 2, rows), cache, counts, true)
	}
}

// testReordered gives a matrix with an order to every operation that has a product.
func testReordered(s *suite) {
	f16, counts := device.F16, s.someRows()
	s.sweepBoth(int4(96, 160, 32, f16).reordered(), counts, true, 8, 104)
	s.sweepBoth(int4(pick(s, limits.ReorderedWidth, 640), 64, 128, f16).exactly().reordered(), counts, true)
	s.sweepBoth(int4(32, 32, 32, f16).reordered(), []int{limits.Rows}, false)
	c := int4(256, 96, 64, f16).exactly().reordered()
	s.sweep(s.newRectifiedProbe(c, true, slices.Max(counts)), s.idleCache(), counts, true)
	s.tryHead(c, []int{1, 6, limits.LogitRows})
	s.tryExtend(extendCase{matrix: c, normsInput: true}, []int{1, 6, limits.LogitRows})

	shape := geometry(4, 2, 64, f16, f16)
	p := s.newArena(shape, 16, 32, 0).newAttentionProbe(s.newProjection(qkvCase{matrix: c, shape: shape}), 0, 160)
	p.run(1, span{0, 6}, span{21, 1})
	p.run(0, span{3, 150})
}
