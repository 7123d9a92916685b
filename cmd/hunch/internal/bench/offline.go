package bench

import (
	"context"
	"errors"

	"hunch/cmd/hunch/internal/bench/load"
	"hunch/cmd/hunch/internal/bench/result"
)

// Offline runs the requests once, and divides the time of the engine's steps.
type Offline struct {
	InProcess
	// Batch, unless it is 0, sends that many requests at a time, and waits for them all.
	Batch int
}

// Run adds its setup and figures to r.
func (b Offline) Run(ctx context.Context, r result.Result, out *Output) error {
	e, set, err := b.open(ctx, &r, out)
	if err != nil {
		return err
	}
	ended, stop := out.progress(len(set.Requests))
	r.Figures = new(e.Measure(ctx, load.Work{Requests: set.Requests, Plan: b.Plan, Batch: b.Batch, Ended: ended}))
	stop()
	return errors.Join(out.finish(ctx, r), out.write(out.Trace, e.Trace), e.Close())
}
