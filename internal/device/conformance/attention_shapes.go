package conformance

import (
	"slices"

	"hunch/internal/device"
)

// testHeadSizes is about heads that are no power of two, and so straddle every kind of tile.
func testHeadSizes(s *suite) {
	decodes := []span{{0, 1}, {16, 1}, {63, 1}, {pick(s, 3000, 600), 1}}
	mixed := []span{{13, 6}, {0, 37}, {270, 2}, {27, pick(s, 140, 20)}}
	for i, size := range []int{80, 96} {
		for j, types := range cacheTypes {
			heads := [][2]int{{3, 3}, {8, 1}, {6, 2}}[(i+j)%3]
			shape := geometry(heads[0], heads[1], size, types[0], types[1])
			p := s.plainProbe(shape, []int{16, 48, 80}[j], slices.Concat(decodes, mixed)...)
			p.run(2, decodes...)
			p.run(3, mixed...)
			if !s.short || i == j {
				s.tryLayers(shape, 16)
				s.tryNonFinite(shape, 48)
				s.tryExtremes(shape)
			}
		}
	}

	fp8, f16 := device.FP8, device.F16
	for _, c := range []qkvCase{
		{matrix: dense(96, 0, f16).exactly(), shape: geometry(3, 3, 80, fp8, fp8), bias: true},
		{matrix: int4(256, 0, 128, f16), shape: geometry(4, 2, 80, f16, f16), normed: true, scaled: true},
		{matrix: int4(96, 0, 32, f16).exactly(), shape: geometry(3, 1, 80, f16, fp8), bias: true},
		{matrix: int4(128, 0, 64, f16).exactly(), shape: geometry(5, 1, 96, fp8, fp8), scaled: true},
		{matrix: dense(64, 0, device.BF16), shape: geometry(2, 2, 96, f16, f16), bias: true, normed: true},
	} {
		p := s.newArena(c.shape, 16, 64, 0).newAttentionProbe(s.newProjection(c), 0, 320)
		p.run(0, span{0, 1})
		p.run(3, span{0, 6}, span{21, 1}, span{45, 6})
		p.run(2, span{0, pick(s, 150, 40)}, span{5, pick(s, 150, 30)})
	}
}

// testWindow puts the start of a window everywhere in a tile, a block, a chunk of new tokens and a share of the keys.
func testWindow(s *suite) {
	fp8, f16 := device.FP8, device.F16
	for i, window := range pick(s, []int{1, 2, 15, 16, 17, 64, 100, 256, 301}, []int{1, 16, 37, 301}) {
		types, heads := cacheTypes[i%3], [][2]int{{8, 1}, {2, 2}, {6, 2}, {7, 1}}[i%4]
		shape := geometry(heads[0], heads[1], []int{128, 64, 80, 128, 96}[i%5], types[0], types[1])
		shape.Window = window
		// Just under, at and over the window, and with its start at each side of a multiple of 16 and of 256.
		var decodes []span
		for _, first := range []int{-1, 0, 1, 15, 16, 255, 256} {
			decodes = append(decodes, span{max(window-1+first, 0), 1})
		}
		verifications := []span{{max(window-3, 0), 6}, {window + 12, 6}, {window + 252, 6}}
		chunks := []span{{0, 2*window + 19}, {window + 230, 70}, {5, 1}}
		p := s.plainProbe(shape, []int{16, 48, 80}[i%3], slices.Concat(decodes, verifications, chunks)...)
		p.run(1, decodes...)
		p.run(0, verifications...)
		p.run(5, chunks...)
	}

	// A GPU splits long contexts among its multiprocessors. Most shares are then hidden, or only a part of the first.
	for _, c := range []struct {
		shape          device.CacheShape
		tokens, window int
	}{
		{geometry(8, 1, 128, fp8, fp8), pick(s, 20011, 2051), pick(s, 4096, 1024)},
		{geometry(4, 1, 128, f16, f16), pick(s, 9001, 1500), 37},
		{geometry(6, 2, 64, f16, fp8), pick(s, 5000, 1100), pick(s, 4990, 1090)},
		{geometry(2, 2, 80, fp8, fp8), pick(s, 3000, 700), 1 << 30},
	} {
		c.shape.Window = c.window
		spans := []span{{c.tokens, 40}, {2, 1}, {300, 6}}
		p := s.plainProbe(c.shape, 48, spans...)
		sequences := p.sequences(spans...)
		p.storePrefixes(sequences)
		for _, count := range []int{1, 6, pick(s, 40, 9)} {
			sequences[0].Count = count
			p.check(p.batch(0, sequences[0]))
			p.check(p.batch(8, sequences[1], sequences[0], sequences[2]))
		}
	}

	shape := geometry(6, 2, 128, fp8, fp8)
	shape.Window = 21
	s.tryNonFinite(shape, 16)
}
