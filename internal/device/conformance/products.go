package conformance

import (
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

// distinctRows is how many different rows a product's batches cycle through, so that one small reference serves every
// row count. It is prime: a row that lands a tile away from its place meets a different expectation.
const distinctRows = 37

// cycle deals the distinct rows out to a batch. Each batch starts at another one, so stale scratch never passes.
type cycle struct{ first int }

func deal[T any](c cycle, distinct []T, b device.Batch) []T {
	rows := make([]T, b.LiveRows())
	for r := range rows {
		rows[r] = distinct[(c.first+r)%len(distinct)]
	}
	return rows
}

func encodeRows(rows [][]float64, t device.DType) [][]byte {
	encoded := make([][]byte, len(rows))
	for r, row := range rows {
		encoded[r] = encode(row, t)
	}
	return encoded
}

type residualProbe struct {
	*suite
	cycle
	weights               weights
	extras                extras
	bias                  bias
	norm                  norm
	sandwich              sandwich
	in, residual, out     table
	inputs, before        [][]byte
	wantResidual, wantOut [][]bounded
}

func (s *suite) newResidualProbe(c matrixCase, e extras, rows int, parts ...int) *residualProbe {
	p := &residualProbe{
		suite: s, weights: s.newWeights(c, parts...), norm: s.newNorm(c.Out, 1e-5, e),
		extras: e, bias: s.newBias(c.Out, e.bias), sandwich: s.newSandwich(e, c.Out, rows),
		in:       s.newTable(rows, c.In, s.activation),
		residual: s.newTable(rows, c.Out, device.F32),
		out:      s.newTable(rows, c.Out, s.activation),
	}
	inputs := s.inputs(c, distinctRows)
	// Row 1 is so small that epsilon decides its norm. The sums of row 2 and the residual of row 3 overflow F16.
	for i := range c.In {
		inputs[1][i] = round(inputs[1][i]*0x1p-10, s.activation)
		inputs[2][i] = math.Copysign(0x1p15, p.weights.values[0][i])
	}
	deviations := map[int]float64{1: 0x1p-10, 3: 1e5}
	p.inputs, p.wantResidual = encodeRows(inputs, s.activation), s.product(inputs, p.weights)
	for r, sums := range p.wantResidual {
		deviation, special := deviations[r]
		if !special {
			deviation = 1
		}
		before := s.normals(c.Out, deviation, device.F32)
		if e.sandwich {
			copy(sums, p.sandwich.close(before, p.bias.addTo(sums), e.scale, r))
		} else {
			p.add(before, sums)
		}
		normed := p.norm.apply(sums)
		if e.normsResidual {
			copy(sums, normed)
		}
		p.before = append(p.before, encode(before, device.F32))
		p.wantOut = append(p.wantOut, allAs(normed, s.activation))
	}
	return p
}

// add turns a row's sums into the stream after them.
func (p *residualProbe) add(stream []float64, sums []bounded) {
	for i, sum := range sums {
		sum = sum.scaled(p.extras.scale)
		sums[i] = sum.plus(bounded{value: stream[i]})
		if p.extras.bias { // the three may be added in any order
			bias := bounded{value: p.bias.values[i]}.scaled(p.extras.scale)
			sums[i].bound += singleUnit * (sum.reach() + math.Abs(stream[i]) + bias.reach())
			sums[i] = sums[i].plus(bias)
		}
	}
}

func (p *residualProbe) load(b device.Batch) {
	p.first++
	p.sandwich.load(p.cycle, b)
	p.in.fill(b.Rows, deal(p.cycle, p.inputs, b)...)
	p.residual.fill(b.Rows, deal(p.cycle, p.before, b)...)
	p.out.fill(b.Rows)
}

func (p *residualProbe) enqueue(b device.Batch) {
	p.dev.ProjectResidual(device.ProjectResidual{
		Rows: b.Rows, In: p.in.buffer, Weight: p.weights.matrix, Bias: p.bias.buffer, Norm: p.norm.Norm,
		Scale: p.extras.scale, Sandwich: p.sandwich.Sandwich, NormsResidual: p.extras.normsResidual,
		Residual: p.residual.buffer, Out: p.out.buffer,
	})
}

func (p *residualProbe) verify(name string, b device.Batch) {
	name = fmt.Sprintf("ProjectResidual %v%v, %s", p.weights, p.extras, name)
	earlier := p.failures
	p.residual.expect(name+", Residual", b.Rows, deal(p.cycle, p.wantResidual, b))
	if p.failures == earlier {
		p.out.expect(name+", Out", b.Rows, deal(p.cycle, p.wantOut, b))
	}
}

// sweep runs a probe at each row count, full and, if asked, with padding.
func (s *suite) sweep(p probe, cache device.Cache, counts []int, padded bool) {
	for _, rows := range counts {
		lives := []int{rows}
		if padded && rows > 1 {
			lives = append(lives, rows-1-s.random.IntN(min(rows-1, 11)))
		}
		for _, live := range lives {
			s.try(fmt.Sprintf("%d of %d rows", live, rows), p, device.Batch{
				Rows: rows, Cache: cache,
				Sequences: []device.Sequence{{Count: live, Blocks: firstBlocks(cache.BlocksFor(live))}},
			})
		}
	}
}

// sweepBoth runs both products that need no cache. A shape that cannot be gated gets twice its outputs there.
func (s *suite) sweepBoth(c matrixCase, counts []int, padded bool, parts ...int) {
	cache, rows := s.idleCache(), slices.Max(counts)
	s.sweep(s.newResidualProbe(c, extras{}, rows, parts...), cache, counts, padded)
	if c.Out%64 != 0 {
		c.Out *= 2
	}
	s.sweep(s.newGatedProbe(c, device.Gate{}, rows), cache, counts, padded)
}

// idleCache is for batches whose operations never touch a cache.
func (s *suite) idleCache() device.Cache {
	shape := geometry(1, 1, 64, device.FP8, device.FP8)
	blockBytes := device.TileTokens * shape.TokenBytes()
	return device.Cache{
		CacheShape: shape, BlockTokens: device.TileTokens, BlockBytes: blockBytes,
		Arena: s.alloc(int64(limits.Rows) * blockBytes),
	}
}

func firstBlocks(n int) []int32 {
	blocks := make([]int32, n)
	for i := range blocks {
		blocks[i] = int32(i)
	}
	return blocks
}

func testDense(s *suite) {
	counts := pick(s, []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 17, 64, 129, 300}, []int{1, 6, 40})
	for _, t := range []device.DType{device.F32, device.F16, device.BF16} {
		s.sweepBoth(dense(96, 160, t), counts, true, 33, 64)
		s.sweepBoth(pick(s, dense(576, 960, t), dense(256, 128, t)), counts, true)
	}
	s.sweepBoth(dense(32, 32, device.F16), []int{1, 520, 1100}, true)
	s.sweepBoth(dense(pick(s, 8192, 2048), 96, device.BF16).exactly(), counts, false)
}

// testInt4 follows how a GPU kernel divides the work: an instance for every 8 rows up to 128 and for groups below and
// from 128, tiles of 256 outputs by 128 inputs that are shared out among some 132 multiprocessors, and other paths
// above 128, 256 and 384 rows.
func testInt4(s *suite) {
	every := []int{1, 6}
	for rows := 8; rows <= 128; rows += 8 {
		every = append(every, rows)
	}
	every = append(every, 129, 144, 255, 256, 300, 384, 385, 520, 1100)
	some := s.someRows()

	s.sweepBoth(int4(pick(s, 640, 256), 320, 128, device.F16), every, !s.short)
	s.sweepBoth(int4(pick(s, 576, 192), 288, 64, device.F16), every, !s.short)

	s.sweepBoth(int4(96, 160, 32, device.F16), some, true, 8, 104)
	s.sweepBoth(int4(32, 32, 32, device.F32), some, true)
	s.sweepBoth(int4(160, 96, 160, device.BF16), some, true)
	s.sweepBoth(int4(512, 64, 256, device.F32), some, true, 24)
	if !s.short {
		all := make([]int, 272)
		for i := range all {
			all[i] = i + 1
		}
		s.sweepBoth(int4(384, 288, 128, device.F16).exactly(), all, false)
		s.sweepBoth(int4(160, 64, 32, device.F16).exactly(), all, false)
		s.sweepBoth(int4(960, 576, 32, device.BF16).exactly(), every, false)
		s.sweepBoth(int4(576, 960, 576, device.F16), some, true, 320, 320)
		s.sweepBoth(int4(768, 512, 384, device.F16), some, true)
		// More pieces than multiprocessors, in shares that straddle tiles.
		s.sweepBoth(int4(2944, 3328, 128, device.F16).exactly(), []int{1, 6, 32, 72, 128, 144, 300, 400}, false)
	}

	// Few tiles with long inputs, then more tiles than multiprocessors.
	s.sweepBoth(int4(pick(s, 18432, 4096), pick(s, 256, 64), 128, device.F16).exactly(), some, false)
	s.sweepBoth(int4(pick(s, 4160, 1088), 320, 64, device.F16).exactly(), some, false)
	s.sweepBoth(int4(pick(s, 256, 128), 36864, 128, device.F16),
		pick(s, []int{1, 6, 48, 128, 144, 264}, []int{6}), false)
}
