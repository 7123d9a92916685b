package conformance

import (
	"slices"

	"hunch/internal/device"
)

// tryProjection takes a projection through a decode, verifications, chunks, and a context that a GPU splits.
func (s *suite) tryProjection(c qkvCase) {
	p := s.newArena(c.shape, 16, 256, 0).newAttentionProbe(s.newProjection(c), 0, 320)
	p.run(0, span{0, 1})
	p.run(3, span{0, 6}, span{21, 1}, span{45, 6})
	p.run(2, span{0, pick(s, 150, 40)}, span{5, pick(s, 150, 30)})
	p.run(1, span{pick(s, 3000, 530), 2})
}

func testWideHeads(s *suite) {
	l := limits
	l.QueryWidth = 8 * 512
	s.reopenWith(l)
	decodes := []span{{0, 1}, {16, 1}, {63, 1}, {pick(s, 3000, 300), 1}}
	mixed := []span{{13, 6}, {0, pick(s, 37, 17)}, {27, pick(s, 140, 3)}}
	for i, size := range []int{256, 512} {
		for j, types := range cacheTypes {
			heads := [][2]int{{2, 2}, {8, 1}, {4, 2}}[(i+j)%3]
			shape := geometry(heads[0], heads[1], size, types[0], types[1])
			shape.Window = []int{0, 0, 37}[j]
			p := s.plainProbe(shape, []int{16, 48, 160}[j], slices.Concat(decodes, mixed)...)
			p.run(2, decodes...)
			if p.run(3, mixed...); !s.short {
				s.tryLayers(shape, 16)
				s.tryNonFinite(shape, 48)
			}
		}
	}
	f16 := device.F16
	s.tryProjection(qkvCase{
		matrix: dense(64, 0, f16), shape: geometry(1, 1, 512, f16, f16), normed: true, normedValues: true,
	})
	s.tryProjection(qkvCase{
		matrix: int4(128, 0, 128, f16).exactly(), shape: geometry(pick(s, 6, 2), 1, 256, device.FP8, device.FP8),
		scaled: true, bias: true, sinks: true,
	})
}

// newSinks take from nothing of a head's attention to nearly all. The last is where a careless exponential overflows.
func (s *suite) newSinks(heads int) bias {
	values := make([]float64, heads)
	for h := range values {
		values[h] = round([]float64{2, 7, -3, 5, 0, -100, 11, 100}[h%8]+s.random.Float64(), device.F32)
	}
	return bias{s.upload(encode(values, device.F32)), values}
}

func testSinks(s *suite) {
	for i, types := range cacheTypes {
		shape := geometry([]int{8, 6, 2}[i], []int{1, 2, 2}[i], []int{64, 128, 80}[i], types[0], types[1])
		shape.Window = []int{0, 21, 0}[i]
		s.tryProjection(qkvCase{matrix: dense(96, 0, device.F16).exactly(), shape: shape, sinks: true, scaled: i == 1})
	}
}

func testValueNorms(s *suite) {
	fp8, f16 := device.FP8, device.F16
	s.tryProjection(qkvCase{matrix: dense(96, 0, f16), shape: geometry(4, 2, 64, f16, f16), normedValues: true})
	s.tryProjection(qkvCase{
		matrix: int4(128, 0, 128, f16).exactly(), shape: geometry(2, 1, 128, fp8, fp8),
		normedValues: true, normed: true, bias: true, scaled: true,
	})
}
