package conformance

import (
	"slices"

	"hunch/internal/device"
)

// sandwiches are Gemma 3's, Gemma 4's dense and with experts, and one with all else that an operation has.
var sandwiches = []extras{
	{sandwich: true}, {sandwich: true, stream: 0.37}, {sandwich: true, beside: true, stream: 1.5},
	{sandwich: true, beside: true, bias: true, scale: 0.22},
}

func testSandwiches(s *suite) {
	f16, cache, counts := device.F16, s.idleCache(), s.someRows()
	rows := slices.Max(counts)
	for i, c := range []matrixCase{
		dense(96, 160, f16), int4(256, 288, 128, f16), dense(64, pick(s, 5376, 1056), device.BF16).exactly(),
		fp8(128, 96, 128),
	} {
		e := sandwiches[i]
		s.sweep(s.newResidualProbe(c, e, rows), cache, counts, true)
		s.sweep(s.newProjectProbe(c, true, rows), cache, counts, true)
		e.bias = false
		s.tryExperts(expertsCase{up: dense(64, 64, f16).exactly(), down: dense(32, 64, f16), extras: e})
	}
}

// sandwich is a device.Sandwich with the host's copy of it.
type sandwich struct {
	device.Sandwich
	norm, joint norm
	beside      table
	// besides has a row for each of the distinct ones.
	besides [][]float64
}

func (s *suite) newSandwich(e extras, width, rows int) (w sandwich) {
	if !e.sandwich {
		return w
	}
	// Epsilons that are large enough to be told apart.
	w.norm, w.joint = s.newNorm(width, 0.01, extras{}), s.newNorm(width, 0.25, extras{noNorm: !e.beside})
	if w.Sandwich = (device.Sandwich{Norm: w.norm.Norm, Joint: w.joint.Norm, Stream: e.stream}); e.beside {
		w.beside = s.newTable(rows, width, device.F32)
		w.besides = slices.Collect(slices.Chunk(s.normals(distinctRows*width, 1, device.F32), width))
		w.Beside = w.beside.buffer
	}
	return w
}

func (w sandwich) load(c cycle, b device.Batch) {
	if w.Beside != nil {
		w.beside.fill(b.Rows, deal(c, encodeRows(w.besides, device.F32), b)...)
	}
}

// close returns the stream after a block whose products for one of the distinct rows add up to sums.
func (w sandwich) close(stream []float64, sums []bounded, scale device.Scale, row int) []bounded {
	if sums = w.norm.apply(sums); w.Beside != nil {
		sums = w.joint.apply(bias{values: w.besides[row]}.addTo(sums))
	}
	for i, sum := range sums {
		sums[i] = bounded{value: stream[i]}.scaled(w.Stream).plus(sum.scaled(scale).scaled(w.Stream))
	}
	return sums
}
