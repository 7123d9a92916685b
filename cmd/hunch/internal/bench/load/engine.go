package load

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"hunch/cmd/hunch/internal/bench/dataset"
	"hunch/engine"
)

// Engine is an engine in this process, with a record of its steps.
type Engine struct {
	*engine.Engine
	Sampling Sampling
	Measures Measures

	mu     sync.Mutex
	phases Phases
	// steps is kept only if it is not nil.
	steps []engine.StepReport

	runs int
}

// OpenEngine loads the models. With trace, every step is kept for Trace.
func OpenEngine(ctx context.Context, options engine.Options, trace bool) (_ *Engine, err error) {
	e := &Engine{}
	if trace {
		e.steps = []engine.StepReport{}
	}
	options.OnStep = e.note
	if e.Engine, err = engine.Open(ctx, options); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *Engine) note(step engine.StepReport) {
	e.mu.Lock()
	defer e.mu.Unlock()
	p := &e.phases
	p.Steps++
	p.Propose += step.Propose.Seconds()
	p.Score += step.Score.Seconds()
	p.Verify += step.Verify.Seconds()
	p.Host += step.Host.Seconds()
	if e.steps != nil {
		e.steps = append(e.steps, step)
	}
}

// Work is one measured run of an engine.
type Work struct {
	Requests []dataset.Request
	Plan     Plan
	// Batch, unless it is 0, sends that many requests at a time, and waits for them all.
	Batch int
	// DraftTokens, if set, lowers the longest draft.
	DraftTokens *int
	Ended       func()
}

// Measure runs work on the idle engine. Its requests find nothing in the prefix cache from earlier runs or laps.
func (e *Engine) Measure(ctx context.Context, w Work) Figures {
	e.runs++
	salt := e.runs
	target := func(ctx context.Context, r dataset.Request, tick func()) (Reply, error) {
		return e.complete(ctx, tick, engine.Request{
			Prompt: r.IDs, MaxTokens: r.MaxTokens, IgnoreEOS: e.Sampling.IgnoreEOS,
			Temperature: &e.Sampling.Temperature, TopP: e.Sampling.TopP, TopK: e.Sampling.TopK,
			SpeculativeTokens: w.DraftTokens, CacheSalt: fmt.Sprint(salt, r.Lap),
		})
	}
	e.forgetSteps()
	before := e.Stats()
	var outcomes []Outcome
	var batches []float64
	var took time.Duration
	for batch := range slices.Chunk(w.Requests, cmp.Or(w.Batch, max(len(w.Requests), 1))) {
		ended := Run(ctx, target, batch, w.Plan, w.Ended)
		outcomes, took = append(outcomes, ended...), took+Span(ended)
		if w.Batch > 0 && len(ended) == len(batch) && !slices.ContainsFunc(ended, Outcome.failed) {
			batches = append(batches, milliseconds(Span(ended)))
		}
	}

	f := e.Measures.Sum(outcomes, took)
	if len(batches) > 0 {
		f.Latency[Batch] = e.Measures.Spread(batches)
	}
	f.Phases, f.Acceptance = new(e.takePhases()), acceptanceBetween(before.Speculation, e.Stats().Speculation)
	for _, o := range outcomes {
		if f.Acceptance != nil && !o.failed() {
			f.DraftedBy, f.AcceptedBy = append(f.DraftedBy, o.Drafted), append(f.AcceptedBy, o.Accepted)
		}
	}
	return f
}

func (o Outcome) failed() bool { return o.Err != nil }

// takePhases returns the times of the steps since the last call.
func (e *Engine) takePhases() (taken Phases) {
	e.mu.Lock()
	defer e.mu.Unlock()
	taken, e.phases = e.phases, Phases{}
	return taken
}

func (e *Engine) forgetSteps() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.steps = e.steps[:0]
}

func acceptanceBetween(before, after engine.SpeculationStats) *Acceptance {
	byPosition := make([]float64, len(after.AcceptedPerPosition))
	for i, count := range after.AcceptedPerPosition {
		byPosition[i] = float64(count - before.AcceptedPerPosition[i])
	}
	return newAcceptance(float64(after.Drafts-before.Drafts), float64(after.DraftTokens-before.DraftTokens),
		float64(after.AcceptedTokens-before.AcceptedTokens), byPosition)
}

func (e *Engine) complete(ctx context.Context, tick func(), request engine.Request) (Reply, error) {
	stream, err := e.Generate(ctx, request)
	if err != nil {
		return Reply{}, err
	}
	for {
		delta, err := stream.Next()
		if err != nil {
			return Reply{}, err
		}
		if tick(); delta.Finish != "" {
			u := delta.Usage
			return Reply{
				InputTokens: u.PromptTokens, OutputTokens: u.CompletionTokens, Finish: string(delta.Finish),
				Drafted: u.DraftTokens, Accepted: u.AcceptedTokens,
			}, nil
		}
	}
}

// Tokenizer is the engine's own.
func (e *Engine) Tokenizer() dataset.Tokenizer { return engineTokenizer{e.Engine} }

type engineTokenizer struct{ engine *engine.Engine }

func (t engineTokenizer) Encode(text string, asChat bool) (_ []int32, err error) {
	if asChat {
		text, err = t.engine.RenderChat(engine.Chat{Messages: []engine.Message{{Role: "user", Content: text}}})
		if err != nil {
			return nil, err
		}
	}
	return t.engine.Encode(text, engine.EncodeOptions{AddSpecialTokens: !asChat})
}

func (t engineTokenizer) Decode(ids []int32) (string, error) {
	return t.engine.Decode(ids, engine.DecodeOptions{})
}
