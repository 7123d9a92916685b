package conformance

import (
	"fmt"
	"slices"

	"hunch/internal/device"
)

func testHead(s *suite) {
	counts := pick(s, []int{1, 2, 6, 8, 9, 17, 64, 130, limits.LogitRows}, []int{1, 6, 130})
	for _, c := range []matrixCase{
		dense(96, 1001, device.F32), dense(576, 259, device.BF16), dense(64, 1, device.F16),
		int4(256, 1000, 128, device.F16), int4(96, 264, 32, device.F16),
	} {
		s.tryHead(c, counts)
	}
	s.tryRescore(int4(96, 136, 32, device.F16), 3)
	s.tryRescore(int4(pick(s, 1056, 160), pick(s, 9000, 1000), 32, device.F16), pick(s, 130, 9))
	s.tryRescore(int4(32, pick(s, limits.Vocabulary, 37000), 32, device.F16), 1)
	// A vocabulary is not bound by Limits.Width.
	s.tryHead(dense(32, pick(s, 50257, 37001), device.F16), pick(s, []int{1, 9}, []int{2}))
	s.tryHead(int4(32, pick(s, limits.Vocabulary, 37000), 32, device.F16), pick(s, []int{1, 9}, []int{2}))
}

func (s *suite) tryHead(c matrixCase, counts []int) {
	const furthest = 3
	w, inputs := s.newWeights(c), s.inputs(c, min(distinctRows, slices.Max(counts)))
	logits := s.product(inputs, w)
	// Inputs lie in every other row, between poisoned ones.
	in, out := s.newTable(2*len(inputs), c.In, s.activation), s.newTable(furthest+slices.Max(counts), c.Out, device.F32)
	var spaced [][]byte
	for _, row := range encodeRows(inputs, s.activation) {
		spaced = append(spaced, nil, row)
	}
	in.fill(len(spaced), spaced...)

	for i, count := range counts {
		first := (i + 1) % (furthest + 1)
		rows, want := make([]int32, count), make([][]bounded, first+count)
		for r := range rows {
			input := s.random.IntN(len(inputs))
			rows[r], want[first+r] = int32(2*input+1), logits[input]
		}
		out.fill(first + count)
		s.dev.Head(device.Head{In: in.buffer, Rows: rows, Weight: w.matrix, Out: out.buffer, First: first})
		clear(rows) // the device must have taken a copy
		name := fmt.Sprintf("Head %v, %d rows from %d", c, count, first)
		out.expect(name, first+count, want)
		if first > 0 && !poisoned(s.download(name, out.buffer, 0, first*out.rowBytes())) {
			s.fail(name, "a row before First was written")
		}
	}
}

// tryRescore takes the rounded logits from the device, because their last bits decide which are corrected. The two
// matrices are unrelated, so a wrong choice shows.
func (s *suite) tryRescore(c matrixCase, count int) {
	const first, stored = 1, 3
	rounded, exact, inputs := s.newWeights(c), s.newWeights(dense(c.In, c.Out, device.BF16)), s.inputs(c, stored)
	in, out := s.newTable(stored, c.In, s.activation), s.newTable(first+count, c.Out, device.F32)
	in.fill(stored, encodeRows(inputs, s.activation)...)
	out.fill(first + count)
	op := device.Head{In: in.buffer, Weight: rounded.matrix, Out: out.buffer, First: first}
	for range count {
		op.Rows = append(op.Rows, s.random.Int32N(stored))
	}
	s.dev.Head(op)
	name := fmt.Sprintf("Rescore of %v, %d rows", c, count)
	plain, logits := s.download(name, out.buffer, 0, (first+count)*out.rowBytes()), s.product(inputs, exact)

	want := make([][]bounded, first+count)
	for i, input := range op.Rows {
		row, best := make([]bounded, c.Out), firstBlocks(min(device.RescoredIDs, c.Out))
		for id := range row {
			row[id].value = decode(plain, (first+i)*c.Out+id, device.F32)
			if class := &best[id%device.RescoredIDs]; row[id].value > row[*class].value {
				*class = int32(id)
			}
		}
		for _, id := range best {
			row[id] = logits[input][id]
		}
		want[first+i] = row
	}
	s.dev.Rescore(device.Rescore{In: op.In, Rows: op.Rows, Exact: exact.matrix, Out: op.Out, First: first})
	out.expect(name, first+count, want)
}
