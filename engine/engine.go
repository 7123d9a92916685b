// Package engine generates text with a language model: continuous batching over a paged cache, with speculative
// decoding that never changes the distribution of the output.
//
// On the CPU a greedy or seeded output is the same, token for token, whatever else runs and however it is drafted. On a
// GPU a row's rounding depends on its batch, so two runs can part where two tokens are all but tied.
package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"hunch/internal/device"
	"hunch/internal/grammar"
	"hunch/internal/ranks"
	"hunch/kernels"
)

// Engine serves one model. Its methods are safe for concurrent use.
type Engine struct {
	options  Options
	info     Info
	text     text
	defaults defaults

	grammars func() *grammar.Cache
	// Requests without a seed take the next one of seeds.
	seeds     device.Noise
	seedsUsed atomic.Uint64

	switchedOff atomic.Bool

	followers *followers // nil with one rank

	mailbox *mailbox
	// stopped is closed when the loop has ended every request and closed the device, with the result closeErr.
	stopped  chan struct{}
	closeErr error
}

// Open fetches and loads the models, reserves all memory and warms up. ctx governs only that.
func Open(ctx context.Context, options Options) (*Engine, error) {
	return open(ctx, options, backend{open: kernels.Open})
}

// backend is the hardware that an engine runs on.
type backend struct {
	open func(kernels.Options) (device.Device, error)
	// arrange, if set, changes how the ranks of tensor parallelism are started.
	arrange func(*ranks.Config)
}

func newEngine(options Options) (*Engine, error) {
	options = options.withDefaults()
	if err := options.check(); err != nil {
		return nil, err
	}
	e := &Engine{options: options, mailbox: newMailbox(), stopped: make(chan struct{})}
	e.grammars = sync.OnceValue(e.newGrammars)
	e.seeds = device.Noise(rand.Uint64())
	if options.Seed != nil {
		e.seeds = device.Noise(*options.Seed)
	}
	return e, nil
}

func open(ctx context.Context, options Options, on backend) (*Engine, error) {
	e, err := newEngine(options)
	if err != nil {
		return nil, err
	}
	// A device belongs to the goroutine that opened it, so the loop's goroutine also does the loading.
	started := make(chan error, 1)
	go func() {
		defer close(e.stopped)
		dev, err := e.openRanks(ctx, on)
		if err != nil {
			started <- err
			return
		}
		l, err := e.start(ctx, dev)
		if err != nil {
			started <- errors.Join(err, e.release(dev))
			return
		}
		started <- nil
		l.run()
		e.closeErr = e.release(dev)
	}()
	select {
	case err = <-started:
	case <-e.mailbox.abandoned:
		err = e.Err()
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

// Close ends open requests with [ErrClosed] and releases the device.
func (e *Engine) Close() error {
	e.mailbox.shut(ErrClosed)
	select {
	case <-e.stopped:
		return e.closeErr
	case <-e.mailbox.abandoned:
		return errors.New("the device was not released, because a step is stuck")
	}
}

// Generate checks a request and queues it. A bad one gets a [*RequestError]. Cancelling ctx ends it and frees its
// cache; a caller that stops reading early must do so.
func (e *Engine) Generate(ctx context.Context, request Request) (*Stream, error) {
	streams, err := e.GenerateChoices(ctx, request, [][]int32{request.Prompt}, 1)
	if err != nil {
		return nil, err
	}
	return streams[0], nil
}

// GenerateChoices is Generate for n continuations of each of some prompts, which take the place of [Request.Prompt].
// Stream i continues prompts[i/n], as choice [Request.Choice] + i%n. The choices of a prompt share it and its prefill.
// Together they are one request, which gives up places to others that would have to wait.
func (e *Engine) GenerateChoices(ctx context.Context, request Request, prompts [][]int32, n int) ([]*Stream, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	j, err := e.newJob(request, prompts, n)
	if err != nil {
		return nil, err
	}
	if err := j.compile(ctx); err != nil {
		return nil, err
	}
	if err := e.mailbox.submit(ctx, j); err != nil {
		return nil, err
	}
	return j.streams(), nil
}

// SetSpeculation turns drafting on or off from the next step. Turning it on is refused with a [*RequestError]
// if the engine was opened without a proposer.
func (e *Engine) SetSpeculation(enabled bool) error {
	if enabled && !e.options.Speculation.enabled() {
		return refuse("enabled", "enabled cannot be true with no proposer loaded: start with --speculative-model")
	}
	e.switchedOff.Store(!enabled)
	return nil
}

// SpeculationEnabled reports whether the engine has a proposer and may use it.
func (e *Engine) SpeculationEnabled() bool {
	return e.options.Speculation.enabled() && !e.switchedOff.Load()
}

// Info describes what the engine serves.
func (e *Engine) Info() Info { return e.info }

// Stats returns the current figures.
func (e *Engine) Stats() Stats { return e.mailbox.snapshot() }

// Err is nil while the engine can take a step. Afterwards it is [ErrClosed] or the device's failure.
func (e *Engine) Err() error { return e.mailbox.cause() }

// Done is closed when Err stops being nil.
func (e *Engine) Done() <-chan struct{} { return e.mailbox.done }
