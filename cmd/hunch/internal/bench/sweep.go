package bench

import (
	"context"
	"errors"
	"fmt"

	"hunch/cmd/hunch/internal/bench/load"
	"hunch/cmd/hunch/internal/bench/result"
	"hunch/engine"
)

// Sweep runs the same requests on one engine with and without speculation, under several loads. The engine's policy
// must be the adaptive one.
type Sweep struct {
	InProcess
	Axis   result.Axis
	Points []Point
	// Lengths are the fixed draft lengths, which run beside off and adaptive.
	Lengths []int
	Repeats int
}

// Point is a value of the axis, and how many of the requests run there.
type Point struct {
	At       float64
	Requests int
}

type variant struct {
	name, policy string
	draftTokens  *int
}

func (s Sweep) variants() []variant {
	all := []variant{{result.Off, "fixed", new(0)}, {"adaptive", "adaptive", nil}}
	for _, length := range s.Lengths {
		all = append(all, variant{fmt.Sprint("fixed ", length), "fixed", &length})
	}
	return all
}

// requests counts those of all runs together.
func (s Sweep) requests() (total int) {
	for _, p := range s.Points {
		total += p.Requests * len(s.variants()) * s.Repeats
	}
	return total
}

// Run adds its setup and runs to r.
func (s Sweep) Run(ctx context.Context, r result.Result, out *Output) error {
	r.Axis, s.Data.Count, s.Engine.Speculation.RoomForFixed = s.Axis, 0, true
	for _, p := range s.Points {
		s.Data.Count = max(s.Data.Count, p.Requests)
	}
	e, set, err := s.open(ctx, &r, out)
	if err != nil {
		return err
	}
	ended, stop := out.progress(s.requests())
	r.Runs, err = s.vary(ctx, e, load.Work{Requests: set.Requests, Plan: s.Plan, Ended: ended})
	stop()
	return errors.Join(err, out.finish(ctx, r), e.Close())
}

// vary runs work along the axis. It returns the runs that finished, also if ctx ends or the engine fails.
func (s Sweep) vary(ctx context.Context, e *load.Engine, work load.Work) (runs []result.Run, err error) {
	variants := s.variants()
	for repeat := range s.Repeats {
		for _, p := range s.Points {
			// Each repeat begins with another variant, so that a drift in the machine's speed favours none.
			for turn := range variants {
				v := variants[(repeat+turn)%len(variants)]
				figures, err := s.measure(ctx, e, work, p, v)
				if err != nil || ctx.Err() != nil {
					return runs, err // half a run cannot be compared with a whole one
				}
				runs = append(runs, result.Run{At: p.At, Variant: v.name, Repeat: repeat, Figures: figures})
			}
		}
	}
	return runs, nil
}

func (s Sweep) measure(ctx context.Context, e *load.Engine, work load.Work, p Point, v variant) (load.Figures, error) {
	work.Requests, work.DraftTokens = work.Requests[:p.Requests], v.draftTokens
	tuning := engine.Tuning{Policy: v.policy}
	switch s.Axis {
	case result.Concurrency:
		work.Plan.Concurrency = int(p.At)
	case result.Rate:
		work.Plan.Rate = p.At
	case result.MaxNumSeqs:
		tuning.MaxNumSeqs = int(p.At)
	}
	if err := e.Tune(tuning); err != nil {
		return load.Figures{}, err
	}
	figures := e.Measure(ctx, work)
	return figures, e.Err()
}
