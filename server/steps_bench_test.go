package server

import (
	"testing"
	"time"

	"hunch/engine"
)

// What the detailed figures add to a request of 512 steps, their encoding included. The step loop pays none of it.
func BenchmarkRequestMetrics(b *testing.B) {
	step := engine.Step{Drafted: 5, Accepted: 2}
	step.Propose, step.Score = 6*time.Millisecond, 14*time.Millisecond
	for b.Loop() {
		m := newRequestMetrics(DetailedMetrics, step.Drafted)
		for range 512 {
			m.Speculation.add(step)
		}
		encode(m)
	}
}
