package conformance

import (
	"math"
	"slices"

	"hunch/internal/device"
)

// plainProbe returns a probe over a fresh arena with room for the spans.
func (s *suite) plainProbe(shape device.CacheShape, blockTokens int, spans ...span) *attentionProbe {
	a := s.newArena(shape, blockTokens, blocksFor(blockTokens, spans...)+2, 0)
	return a.newAttentionProbe(s.selection(shape, 1, 1), 0, 1024)
}

func (s *suite) tryAttention(shape device.CacheShape, blockTokens, padding int, spans ...span) {
	s.plainProbe(shape, blockTokens, spans...).run(padding, spans...)
}

func testAttend(s *suite) {
	blockSizes := []int{16, 48, 80}
	decodes := []span{{0, 1}, {15, 1}, {16, 1}, {63, 1}, {64, 1}, {200, 1}}
	verifications := []span{{13, 6}, {126, 6}, {47, 1}, {79, 2}}
	mixed := []span{{90, 1}, {0, 37}, {60, 6}, {27, pick(s, 70, 20)}, {0, 1}, {31, 17}}
	n := 0
	for _, size := range []int{64, 128} {
		for _, types := range cacheTypes {
			for g, heads := range [][2]int{{8, 1}, {2, 2}, {6, 2}, {7, 1}} {
				if s.short && g != n%4 {
					continue
				}
				shape := geometry(heads[0], heads[1], size, types[0], types[1])
				p := s.plainProbe(shape, blockSizes[(n+g)%3], slices.Concat(decodes, verifications, mixed)...)
				p.run(2, decodes...)
				p.run(0, verifications...)
				p.run(5, mixed...)
			}
			n++
		}
	}

	fp8, f16 := device.FP8, device.F16
	// A group wider than a tile's 8 heads, and several hundred rows from the middle of a tile.
	s.tryAttention(geometry(16, 1, 128, fp8, fp8), 16, 1, span{70, 1}, span{30, 6}, span{3, 20})
	s.tryAttention(geometry(3, 1, 64, f16, f16), 48, 0, span{7, pick(s, 530, 270)}, span{300, 1})
	if !s.short {
		s.tryAttention(geometry(8, 1, 128, fp8, fp8), 16, 3, span{100, 6}, span{203, 300})
		s.tryAttention(geometry(2, 2, 128, f16, fp8), 80, 0, span{0, 1024})
	}

	// A long context, whose keys a GPU splits among its multiprocessors: alone, and beside short ones.
	for _, c := range []struct {
		shape  device.CacheShape
		tokens int
	}{
		{geometry(8, 1, 128, fp8, fp8), pick(s, 32771, 2051)},
		{geometry(6, 2, 64, f16, f16), pick(s, 5000, 1100)},
	} {
		spans := []span{{c.tokens, 40}, {2, 1}, {300, 6}}
		p := s.plainProbe(c.shape, 48, spans...)
		sequences := p.sequences(spans...)
		p.storePrefixes(sequences)
		for _, count := range []int{1, 6} {
			sequences[0].Count = count
			p.check(p.batch(0, sequences[0]))
		}
		sequences[0].Count = 1
		p.check(p.batch(8, sequences[1], sequences[0], sequences[2]))
		if c.tokens <= 5000 {
			sequences[0].Count = 40
			p.check(p.batch(0, sequences...))
		}
	}

	// More sequences than multiprocessors.
	for _, count := range []int{1, 6} {
		many := make([]span, 140)
		for i := range many {
			many[i] = span{s.random.IntN(pick(s, 150, 20)), 1 + s.random.IntN(count)}
		}
		s.tryAttention(geometry(pick(s, 8, 2), 2, 128, fp8, fp8), 16, 4, many...)
	}
}

// testCache is about what must stay out of a result, and where in the arena things go.
func testCache(s *suite) {
	for i, types := range cacheTypes {
		for _, size := range pick(s, []int{64, 128}, []int{128 >> (i % 2)}) {
			shape := geometry(6, 2, size, types[0], types[1])
			s.tryLayers(shape, []int{16, 48, 80}[i])
			s.tryNonFinite(shape, []int{80, 16, 48}[i])
			s.tryExtremes(shape)
		}
	}

	// Offsets that do not fit 32 bits.
	shape := geometry(4, 2, 128, device.FP8, device.FP8)
	a := s.newArena(shape, 16, 32, 1<<32+1<<20)
	p := a.newAttentionProbe(s.selection(shape, 1, 1), 0, 128)
	p.run(1, span{70, 1}, span{20, 6})
	p.run(1, span{5, 90})
}

// tryLayers fills every layer before it reads any, then goes on for a step with sequences that share a prefix.
func (s *suite) tryLayers(shape device.CacheShape, blockTokens int) {
	shape.Layers = 3
	a := s.newArena(shape, blockTokens, 16, 0)
	sequences := a.sequences(span{blockTokens + 5, 6}, span{blockTokens, 3}, span{9, 20})
	var probes []*attentionProbe
	for _, layer := range []int{1, 2, 0} {
		p := a.newAttentionProbe(s.selection(shape, 1, 1), layer, 256)
		p.storePrefixes(sequences)
		probes = append(probes, p)
	}
	sequences[1].Blocks[0] = sequences[0].Blocks[0]
	for range 2 {
		for _, p := range probes {
			p.check(a.batch(3, sequences...))
		}
		for i := range sequences {
			sequences[i].Start, sequences[i].Count = sequences[i].Start+2, 1
		}
	}
}

// tryNonFinite spoils a row in the middle of a run, then goes on from before it, as after a rejected draft.
func (s *suite) tryNonFinite(shape device.CacheShape, blockTokens int) {
	for _, value := range []float64{math.NaN(), math.Inf(1)} {
		for _, count := range []int{6, 75} {
			spans := []span{{18, count}, {33, 2}}
			p := s.plainProbe(shape, blockTokens, spans...)
			sequences := p.sequences(spans...)
			p.storePrefixes(sequences)
			p.spoiled = map[int]float64{count - 3: value, count - 2: value}
			p.check(p.batch(0, sequences...))

			sequences[0].Start, sequences[0].Count = 18+count-3, 1
			p.check(p.batch(0, sequences...))
		}
	}
}

// tryExtremes stores keys and values that saturate, and then ones that are subnormal.
func (s *suite) tryExtremes(shape device.CacheShape) {
	saturating := map[device.DType]float64{device.FP8: 0x1p9, device.F16: 0x1p15}
	subnormal := map[device.DType]float64{device.FP8: 0x1p-7, device.F16: 0x1p-14}
	for _, scales := range [][2]float64{
		// Saturating F16 keys would need subnormal queries, so they get the range of FP8.
		{saturating[device.FP8], saturating[shape.Values]},
		{subnormal[device.FP8], subnormal[shape.Values]},
	} {
		p := s.newArena(shape, 16, 8, 0).newAttentionProbe(s.selection(shape, scales[0], scales[1]), 0, 64)
		p.projection.name += " of extreme values"
		p.run(0, span{0, 1}, span{0, 3}, span{20, 6})
	}
}
