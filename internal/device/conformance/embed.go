package conformance

import (
	"fmt"
	"math"

	"hunch/internal/device"
)

// tokenSlots is the size of the buffer that sequences' slots point into.
const tokenSlots = 2048

// learnedPositions are fewer than the longest sequences have.
const learnedPositions = 70

type embedProbe struct {
	*suite
	extras        extras
	positions     bias // [learnedPositions, hidden]
	table         weights
	norm          norm
	tokens        device.Buffer
	ids           []int32
	residual, out table
}

func (s *suite) newEmbedProbe(c matrixCase, e extras, rows int) *embedProbe {
	return &embedProbe{
		suite: s, table: s.newWeights(c), norm: s.newNorm(c.In, 1e-3, e),
		extras: e, positions: s.newBias(learnedPositions*c.In, e.bias),
		tokens: s.alloc(4 * tokenSlots), ids: make([]int32, tokenSlots),
		residual: s.newTable(rows, c.In, device.F32), out: s.newTable(rows, c.In, s.activation),
	}
}

func (p *embedProbe) load(b device.Batch) {
	vocabulary := int32(p.table.Out)
	edges := []int32{0, vocabulary - 1, vocabulary, device.Invalid, math.MaxInt32, math.MinInt32}
	for i := range p.ids {
		p.ids[i] = p.random.Int32N(vocabulary)
		if p.random.IntN(4) == 0 {
			p.ids[i] = edges[p.random.IntN(len(edges))]
		}
	}
	p.dev.Write(p.tokens, 0, device.Bytes(p.ids))
	p.residual.fill(b.Rows)
	p.out.fill(b.Rows)
}

func (p *embedProbe) enqueue(b device.Batch) {
	p.dev.Embed(device.Embed{
		Rows: b.Rows, Tokens: p.tokens, Table: p.table.matrix, Positions: p.positions.buffer, Norm: p.norm.Norm,
		Scale: p.extras.scale, Residual: p.residual.buffer, Out: p.out.buffer,
	})
}

func (p *embedProbe) verify(name string, b device.Batch) {
	relative, absolute := p.weightError(p.table.matrixCase)
	var residual, out [][]bounded
	for _, sequence := range b.Sequences {
		for offset, id := range p.ids[sequence.Slot:][:sequence.Count] {
			if id < 0 || int(id) >= p.table.Out {
				id = 0
			}
			row := make([]bounded, p.table.In)
			for i, v := range p.table.values[id] {
				row[i] = bounded{v, absolute}.within(relative).scaled(p.extras.scale)
			}
			if p.extras.bias {
				position := min(sequence.Start+offset, learnedPositions-1)
				bias{values: p.positions.values[position*len(row):][:len(row)]}.addTo(row)
			}
			residual, out = append(residual, row), append(out, allAs(p.norm.apply(row), p.activation))
		}
	}
	name = fmt.Sprintf("Embed %v%v, %s", p.table, p.extras, name)
	p.residual.expect(name+", Residual", b.Rows, residual)
	p.out.expect(name+", Out", b.Rows, out)
}

func testEmbed(s *suite) {
	for _, c := range []matrixCase{
		dense(96, 301, device.F32), dense(576, 257, device.BF16), dense(32, 70001, device.F16),
		dense(pick(s, 8192, 1056), 19, device.F16),
	} {
		s.tryEmbed(c, extras{})
	}
}

func (s *suite) tryEmbed(c matrixCase, e extras) {
	p, cache := s.newEmbedProbe(c, e, 320), s.idleCache()
	for _, counts := range [][]int{{1}, {6, 1, 17, 1}, {2, 300, 1}} {
		b := device.Batch{Cache: cache}
		blocks := firstBlocks(64)
		for i, count := range counts {
			used := cache.BlocksFor(3*i + count)
			b.Sequences = append(b.Sequences, device.Sequence{
				Start: 3 * i, Count: count, Slot: s.random.IntN(tokenSlots - count), Blocks: blocks[:used],
			})
			blocks = blocks[used:]
		}
		b.Rows = b.LiveRows() + len(counts) - 1
		s.try(describe(b), p, b)
	}
}
