package conformance

import (
	"fmt"
	"slices"

	"hunch/internal/device"
)

// reading is a way to read one text: by so many sequences at once, each of which takes one of the counts at a step.
type reading struct {
	sequences, blockTokens int
	counts                 []int
}

func testInvariantAttention(s *suite) {
	fp8, f16 := device.FP8, device.F16
	for i, c := range []struct {
		qkvCase
		tokens, window int
	}{
		// A GPU cuts longer contexts into longer parts.
		{qkvCase{matrix: int4(128, 0, 128, f16), shape: geometry(8, 1, 128, fp8, fp8)}, pick(s, 8500, 140), 0},
		{qkvCase{matrix: dense(96, 0, f16), shape: geometry(3, 1, 64, f16, f16), bias: true}, pick(s, 4400, 200), 77},
		{qkvCase{matrix: dense(96, 0, f16), shape: geometry(16, 8, 128, f16, f16), normed: true}, 1100, 0},
		{qkvCase{matrix: int4(640, 0, 64, f16), shape: geometry(7, 1, 80, f16, fp8)}, 2500, 700},
		{qkvCase{matrix: dense(64, 0, f16), shape: geometry(4, 4, 96, fp8, fp8), scaled: true}, 900, 0},
	} {
		if c.shape.Window = c.window; !s.short || i < 2 {
			s.tryReadings(c.qkvCase, c.tokens)
		}
	}
	// Mixed layers add no arithmetic to that of a window.
	c := qkvCase{matrix: dense(32, 0, f16), shape: geometry(2, 1, 256, fp8, fp8), sinks: true, normedValues: true}
	if s.tryReadings(c, pick(s, 1100, 100)); !s.short {
		c.shape = geometry(4, 1, 512, f16, f16)
		c.shape.Window = 300
		s.tryReadings(c, 1100)
	}
}

// tryReadings gives each token of a text as part of a prompt, of a draft and alone.
func (s *suite) tryReadings(c qkvCase, tokens int) {
	p, width := s.newProjection(c), c.shape.QueryHeads*c.shape.HeadSize
	p.op.QueryScale = 6 // so that a later score is often far above the earlier ones
	text := encodeRows(p.inputs(tokens), s.activation)
	in := s.result(p.op.Weight.Shape().In, s.activation)
	queries, out := s.result(width, s.activation), s.result(width, s.activation)
	first := make([][]byte, tokens)

	for _, r := range []reading{
		{1, 16, []int{invariantRows}},
		{1, 80, []int{1, 1, 1, 1, 2, 6, 17, 130}},
		{pick(s, 5, 2), 32, []int{1, 6, 9, 64, 400}},
		{pick(s, 12, 3), 48, []int{1, 1, 1, 6, 150}},
	} {
		spans := slices.Repeat([]span{{tokens - 1, 1}}, r.sequences)
		a := s.newArena(c.shape, r.blockTokens, blocksFor(r.blockTokens, spans...), 0)
		sequences := a.sequences(spans...)
		for i := range sequences {
			sequences[i].Start, sequences[i].Count, sequences[i].Slot = 0, 0, 0
		}
		for {
			var positions []int
			if sequences, positions = s.readOn(sequences, r.counts, tokens); len(positions) == 0 {
				break
			}
			b := a.batch(min(s.random.IntN(3), invariantRows-len(positions)), sequences...)
			rows := make([][]byte, len(positions))
			for row, position := range positions {
				rows[row] = text[position]
			}
			in.fill(b.Rows, rows...)
			s.dev.SetBatch(b)
			p.op.Rows, p.op.In, p.op.Cache, p.op.Queries = b.Rows, in.buffer, b.Cache, queries.buffer
			s.dev.ProjectQKV(p.op)
			s.dev.Attend(device.Attend{
				Rows: b.Rows, Queries: queries.buffer, Cache: b.Cache, Sinks: p.sinks.buffer,
				OutScale: p.outScale, Out: out.buffer,
			})
			name := fmt.Sprintf("ProjectQKV and Attend %v, %s", a, describe(b))
			data := s.download(name, out.buffer, 0, len(positions)*out.rowBytes())
			s.expectBits(name, data, len(positions), func(row int) []byte {
				if first[positions[row]] == nil {
					first[positions[row]] = data[row*out.rowBytes():][:out.rowBytes()]
				}
				return first[positions[row]]
			})
		}
	}
}

// readOn moves the sequences to their next tokens, drops those that have ended, and lists the rows' positions.
func (s *suite) readOn(last []device.Sequence, counts []int, tokens int) (next []device.Sequence, positions []int) {
	for _, sequence := range last {
		sequence.Start += sequence.Count
		if sequence.Count = min(counts[s.random.IntN(len(counts))], tokens-sequence.Start); sequence.Count > 0 {
			next = append(next, sequence)
		}
		for i := range sequence.Count {
			positions = append(positions, sequence.Start+i)
		}
	}
	return next, positions
}
