package conformance

import (
	"fmt"

	"hunch/internal/device"
)

func testMultipliers(s *suite) {
	cache, counts := s.idleCache(), []int{1, 6, 40}
	s.sweep(s.newEmbedProbe(dense(96, 101, device.BF16), extras{scale: 12}, 40), cache, counts, true)
	s.sweep(s.newResidualProbe(int4(256, 96, 128, device.F16), extras{scale: 0.22}, 40), cache, counts, true)
	s.sweep(s.newResidualProbe(dense(96, 64, device.F16), extras{scale: 3, bias: true}, 40), cache, counts, true)

	s.tryTemper(device.Temper{Width: 301, Rows: limits.LogitRows, Scale: 1.0 / 6})
	s.tryTemper(device.Temper{Width: 49155, First: 2, Rows: 3, Scale: 1.0 / 16})
}

func (s *suite) tryTemper(op device.Temper) {
	rows := op.First + op.Rows
	logits, values, want := s.newTable(rows, op.Width, device.F32), make([][]float64, rows), make([][]bounded, rows)
	for r := range rows {
		values[r] = s.normals(op.Width, 40, device.F32)
		for _, value := range values[r] {
			logit := bounded{value: value}
			if r >= op.First {
				logit = logit.scaled(op.Scale)
			}
			want[r] = append(want[r], logit)
		}
	}
	logits.fill(rows, encodeRows(values, device.F32)...)
	name := fmt.Sprintf("Temper %+v", op)
	op.Logits = logits.buffer
	s.dev.Temper(op)
	logits.expect(name, rows, want)
}
