package conformance

import (
	"fmt"
	"math"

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

func testCappedLogits(s *suite) {
	s.tryTemper(device.Temper{Width: 301, Rows: limits.LogitRows, Cap: 30})
	s.tryTemper(device.Temper{Width: 49155, First: 2, Rows: 3, Scale: 1.0 / 16, Cap: 2.5})

	// A cap must not hide an overflow from Sample.
	logits := s.upload(encode([]float64{math.Inf(1), math.Inf(-1), math.NaN()}, device.F32))
	s.dev.Temper(device.Temper{Logits: logits, Width: 3, Rows: 1, Cap: 30})
	for i, got := 0, s.download("Temper", logits, 0, 12); i < 3; i++ {
		if x := decode(got, i, device.F32); !math.IsNaN(x) && !math.IsInf(x, 0) {
			s.fail("Temper", fmt.Sprint("a logit that was not finite became ", x))
		}
	}
}

// capped allows tanh an absolute error, as it has when it is made from an exponential.
func capped(x bounded, limit float64) bounded {
	if limit == 0 {
		return x
	}
	return bounded{limit * math.Tanh(x.value/limit), x.bound + 2*functionError*limit}
}

func (s *suite) tryTemper(op device.Temper) {
	rows := op.First + op.Rows
	logits, values, want := s.newTable(rows, op.Width, device.F32), make([][]float64, rows), make([][]bounded, rows)
	for r := range rows {
		values[r] = s.normals(op.Width, 40, device.F32)
		for _, value := range values[r] {
			logit := bounded{value: value}
			if r >= op.First {
				logit = capped(logit.scaled(op.Scale), float64(op.Cap))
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
