package openai

import (
	"io"
	"slices"
	"testing"
	"time"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// What the detailed figures add to a request of 512 steps, their encoding included. The step loop pays none of it.
func BenchmarkRequestMetrics(b *testing.B) {
	step := engine.Step{Drafted: 5, Accepted: 2, Propose: 6 * time.Millisecond, Score: 14 * time.Millisecond}
	steps := slices.Repeat([]engine.Step{step}, 512)
	d := New(job.Setup{Info: engine.Info{SpeculativeTokens: step.Drafted}, ReportSpeculation: true, ReportSteps: true})
	for b.Loop() {
		figures := d.newSpeculation()
		figures.add(steps)
		wire.NewEncoder(io.Discard).Value(figures)
	}
}
