package conformance

import (
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

func testMask(s *suite) {
	for _, c := range []struct{ width, drawable, rows int }{
		{1, 1, 4},
		{32, 32, limits.LogitRows},
		{320, 301, 64},
		{8200, 8193, 3},
		{limits.Vocabulary, 128000, pick(s, 40, 4)},
	} {
		s.tryMask(c.width, c.drawable, c.rows)
	}
	s.tryMaskNonFinite()
}

// tryMask leaves out some rows, which must stay as they are, and sets bits past the drawable ids both ways.
func (s *suite) tryMask(width, drawable, rows int) {
	logits, want := make([][]float64, rows), make([][]bounded, rows)
	t := s.newTable(rows, width, device.F32)
	op := device.Mask{Logits: device.Logits{Buffer: t.buffer, Width: width, Drawable: drawable}}
	for _, r := range s.random.Perm(rows) {
		logits[r] = s.normals(drawable, 3, device.F32)
		allowed, masked := make([]uint32, (drawable+31)/32), r%4 != 2
		for i := range allowed {
			allowed[i] = []uint32{s.random.Uint32(), s.random.Uint32(), 0, math.MaxUint32}[s.random.IntN(4)]
		}
		for id, logit := range logits[r] {
			if masked && allowed[id/32]>>(id%32)&1 == 0 {
				logit = round(device.Banned, device.F32)
			}
			want[r] = append(want[r], bounded{value: logit})
		}
		if masked {
			op.Rows = append(op.Rows, device.MaskRow{Row: int32(r), Allowed: allowed})
		}
	}
	t.fill(rows, encodeRows(logits, device.F32)...)
	s.dev.Mask(op)
	for _, row := range op.Rows {
		clear(row.Allowed) // the device must have taken copies
	}
	t.expect(fmt.Sprintf("Mask of %d rows, %d drawable of %d", len(op.Rows), drawable, width), rows, want)
}

// tryMaskNonFinite checks that a mask does not hide a fault of the model from Sample.
func (s *suite) tryMaskNonFinite() {
	for _, value := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		row := slices.Repeat([]float64{value}, 2)
		logits := s.newLogits(len(row), row)
		s.dev.Mask(device.Mask{Logits: logits.Logits, Rows: []device.MaskRow{{Allowed: []uint32{1}}}})
		name := fmt.Sprintf("Mask of logits that are %v", value)
		data := s.download(name, logits.Buffer, 0, len(row)*4)
		for i := range row {
			if got := decode(data, i, device.F32); !math.IsNaN(got) && !math.IsInf(got, 0) {
				s.fail(name, fmt.Sprintf("[%d] became %g", i, got))
			}
		}
	}
}
