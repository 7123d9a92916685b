package conformance

import (
	"slices"

	"hunch/internal/device"
)

func fp8(in, out, group int) matrixCase {
	return matrixCase{MatrixShape: device.MatrixShape{In: in, Out: out, Type: device.FP8, Group: group}}
}

func (c matrixCase) sparsely() matrixCase {
	c.sparse = true
	return c
}

// everyInstance has a row count for each instance of a GPU's kernels, and for both sides of where they change paths.
func (s *suite) everyInstance() []int {
	counts := []int{1, 6}
	for rows := 8; rows <= 128; rows += 8 {
		counts = append(counts, rows)
	}
	counts = append(counts, 129, 144, 160, 176, 192, 208, 224, 240, 255, 256, 257, 300, 384, 385, 520, 1100)
	return pick(s, counts, s.someRows())
}

// testFP8Weights gives FP8 weights, with wide activations, to every operation that has a product.
func testFP8Weights(s *suite) {
	every, some := s.everyInstance(), s.someRows()
	s.sweepBoth(fp8(pick(s, 640, 256), pick(s, 320, 64), 128), every, true)
	s.sweepBoth(fp8(pick(s, 576, 288), pick(s, 288, 64), pick(s, 576, 288)), every, true, 8, 24)
	s.sweepBoth(fp8(32, 32, 32), []int{1, 1100}, true)
	s.sweepBoth(fp8(pick(s, 14336, 1024), 64, 128).exactly(), some, false)
	if !s.short {
		s.sweepBoth(fp8(4128, 320, 4128).exactly(), some, false)
		s.sweepBoth(fp8(2944, 3328, 128).exactly(), []int{1, 6, 32, 72, 128, 144, 300, 400}, false)
		s.sweepBoth(fp8(256, 36864, 256), []int{1, 6, 48, 128, 144, 264}, false)
	}
	c := fp8(256, 96, 128).exactly()
	s.sweep(s.newRectifiedProbe(c, true, slices.Max(some)), s.idleCache(), some, true)
	s.tryHead(fp8(96, 1000, 96), []int{1, 6, 130})
	s.tryExtend(extendCase{matrix: c, normsInput: true}, []int{1, 6, 130})
	s.tryQKV(c, 7, 150)
}

// tryQKV runs one batch of each size, with a padding row.
func (s *suite) tryQKV(c matrixCase, counts ...int) {
	shape := geometry(4, 2, 64, device.F16, device.F16)
	projection := s.newProjection(qkvCase{matrix: c, shape: shape, bias: true})
	p := s.newArena(shape, 16, 128, 0).newAttentionProbe(projection, 0, slices.Max(counts))
	for _, rows := range counts {
		padding := min(rows-1, 1)
		p.run(padding, span{0, rows - padding})
	}
}

// testFP8Inputs checks that rows are rounded from Info.FP8Rows on, and not below. A tensor core's truncation leaves
// room for small faults in a sum of random terms, so those are left to the exact and the sparse cases.
func testFP8Inputs(s *suite) {
	least := s.dev.Info().FP8Rows
	if least == 0 {
		s.Logf("the device has no FP8 arithmetic")
		return
	}
	// bothSides gives try a case for the counts on each side of least, and adds the two nearest.
	bothSides := func(c matrixCase, counts []int, try func(c matrixCase, counts []int)) {
		counts = slices.Concat(counts, []int{max(least-1, 1), least})
		slices.Sort(counts)
		counts = slices.Compact(counts)
		below := slices.Index(counts, least)
		if c.FP8Inputs = true; below > 0 {
			try(c, counts[:below])
		}
		c.rounded = true
		try(c, counts[below:])
	}
	products := func(c matrixCase, counts []int, parts ...int) {
		bothSides(c, counts, func(c matrixCase, counts []int) { s.sweepBoth(c, counts, true, parts...) })
	}
	f16, every, some := device.F16, s.everyInstance(), pick(s, s.someRows(), []int{6, 136})
	out := pick(s, 320, 64)

	products(int4(pick(s, 640, 256), out, 128, f16).exactly(), every)
	products(int4(pick(s, 576, 192), out, 64, f16).exactly(), every, 8, 24)
	products(fp8(pick(s, 640, 256), out, 128).exactly(), every)
	products(int4(32, 32, 32, f16).exactly(), []int{limits.Rows})
	for _, c := range []matrixCase{
		int4(160, out, 32, device.BF16), int4(512, 64, 256, device.F32), int4(288, 64, 288, f16),
		int4(256, 64, 64, f16).reordered(), fp8(288, out, 288),
	} {
		products(c.exactly(), some)
		products(c.sparsely(), some)
	}
	for _, c := range []matrixCase{int4(256, out, 128, f16), fp8(256, out, 128)} {
		products(c, some)
		products(c.sparsely(), some)
	}
	if !s.short {
		// Few tiles with long inputs, more pieces than multiprocessors, and more tiles than those.
		products(int4(limits.FP8Width, 256, 128, f16).exactly(), some)
		products(int4(4160, 320, 64, f16).exactly(), some)
		products(fp8(4128, 320, 4128).exactly(), some)
		products(int4(2944, 3328, 128, f16).exactly(), []int{72, 128, 144, 300, 400, 1100})
		products(int4(256, 36864, 128, f16).exactly(), []int{128, 264})
		products(fp8(256, 36864, 128).exactly(), []int{128, 264})
	}

	cache := s.idleCache()
	for _, c := range []matrixCase{int4(pick(s, 8192, 256), 64, 128, f16), int4(64, 64, 32, f16)} {
		c.extreme, c.FP8Inputs, c.rounded = true, true, true
		s.sweep(s.newResidualProbe(c, extras{}, least+distinctRows), cache, []int{least + distinctRows}, true)
	}
	for _, c := range []matrixCase{int4(256, 96, 128, f16), int4(96, 96, 32, f16).reordered(), fp8(160, 96, 160)} {
		bothSides(c.exactly(), some, func(c matrixCase, counts []int) {
			s.sweep(s.newRectifiedProbe(c, true, slices.Max(counts)), cache, counts, true)
			s.sweep(s.newResidualProbe(c, postNorm, slices.Max(counts)), cache, counts, true)
		})
		bothSides(c.exactly(), pick(s, []int{6, 150, 300}, []int{70}), func(c matrixCase, counts []int) {
			s.tryQKV(c, counts...)
		})
	}
}
