package engine

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// gate stops the loop inside each step, at its one Read, so that a test decides what happens between steps.
type gate struct {
	device.Device
	active  atomic.Bool
	arrived chan struct{}
	proceed chan error
	opened  chan struct{}
	// open lets all further steps through.
	open    func()
	holding bool
}

func openGated(t testing.TB, o Options) (*Engine, *gate) {
	g := &gate{arrived: make(chan struct{}), proceed: make(chan error), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	o.Device = "cpu"
	e := mustOpen(t, o, func(dev device.Device) device.Device { g.Device = dev; return g })
	g.active.Store(true)
	t.Cleanup(g.open)
	return e, g
}

func (g *gate) Read(dst []byte, src device.Buffer, offset int64) (err error) {
	if g.active.Load() {
		select {
		case g.arrived <- struct{}{}:
		case <-g.opened:
		}
		select {
		case err = <-g.proceed:
		case <-g.opened:
		}
	}
	return errors.Join(err, g.Device.Read(dst, src, offset))
}

// hold waits until a step is under way. All earlier ones have then been reported.
func (g *gate) hold() {
	if !g.holding {
		<-g.arrived
	}
	g.holding = true
}

// end lets a step end, with a failure of the device if err is not nil.
func (g *gate) end(err error) {
	g.hold()
	g.proceed <- err
	g.holding = false
}

func (g *gate) allow(steps int) {
	for range steps {
		g.end(nil)
	}
}

func TestCancellingFreesTheCacheWithinAStep(t *testing.T) {
	dir := cycles(t, modeltest.Options{})
	for _, c := range []struct {
		name             string
		sequences, steps int
		answered         bool
	}{
		{name: "queued", sequences: 1, steps: 2},
		{name: "in prefill", sequences: 2, steps: 2},
		{name: "in decode", sequences: 2, steps: 12, answered: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			// A block holds all of the request that stays. Its draft model's block does not count.
			o := Options{Model: dir, MaxNumSeqs: c.sequences, MaxNumBatchedTokens: 32, BlockSize: 128, NumBlocks: 8}
			e, steps := openGated(t, o.drafting(dir, 3))
			staying := submit(t.Context(), t, e, Request{Prompt: spell(phrase), MaxTokens: 100, Temperature: new(0.0)})
			steps.hold()
			ctx, cancel := context.WithCancel(t.Context())
			leaving := submit(ctx, t, e, recite(alphabet, 300))
			steps.allow(c.steps)
			steps.hold()

			cancel()
			awaitCancellation(e, 1)
			steps.allow(1)
			steps.hold()
			if s := e.Stats(); s.Running != 1 || s.Waiting != 0 || s.CacheUsage != 1.0/8 || s.Finished.Abort != 1 {
				t.Errorf("one step after the cancellation: %+v", s)
			}
			if got, err := leaving.Collect(); !errors.Is(err, context.Canceled) || (len(got.Tokens) > 0) != c.answered {
				t.Errorf("the cancelled request gave %+v and %v", got, err)
			}
			steps.open()
			requireOutput(t, join(t, staying), recital(phrase, 100), recital(phrase, 100), FinishLength)
			requireIdle(t, e.Stats())
		})
	}
}

// awaitCancellation returns once their own goroutines have delivered some cancellations. The loop must be held.
func awaitCancellation(e *Engine, count int) {
	for delivered := false; !delivered; {
		<-e.mailbox.wake
		e.mailbox.mu.Lock()
		delivered = len(e.mailbox.cancelled) >= count
		e.mailbox.mu.Unlock()
	}
}

func TestAReaderThatStopsHoldsUpNobody(t *testing.T) {
	e := mustOpen(t, Options{Model: cycles(t, modeltest.Options{}), Device: "cpu"}.drafting("ngram", 4))
	unread := submit(t.Context(), t, e, recite(phrase, 300))
	join(t, submit(t.Context(), t, e, recite(alphabet, 400)))
	requireIdle(t, e.Stats())
	requireOutput(t, must(unread.Next())(t), recital(phrase, 300), recital(phrase, 300), FinishLength)
}

func TestADeviceFailureEndsEveryRequest(t *testing.T) {
	e, steps := openGated(t, Options{Model: cycles(t, modeltest.Options{}), MaxNumSeqs: 1})
	running, waiting := submit(t.Context(), t, e, recite(phrase, 9)), submit(t.Context(), t, e, recite(phrase, 9))
	steps.allow(2)
	steps.hold()
	arriving := submit(t.Context(), t, e, recite(phrase, 9))
	if err := e.Err(); err != nil {
		t.Fatalf("before the failure: %v", err)
	}
	fault := errors.New("an illegal memory access")
	steps.end(fault)

	for stream, text := range map[*Stream]string{running: "12", waiting: "", arriving: ""} {
		if got, err := stream.Collect(); !errors.Is(err, fault) || got.Text != text || got.Finish != "" {
			t.Errorf("a request gave %+v and %v", got, err)
		}
	}
	<-e.Done()
	if _, err := e.Generate(t.Context(), recite(phrase, 9)); !errors.Is(err, fault) || !errors.Is(e.Err(), fault) {
		t.Errorf("afterwards a request gets %v, and Err is %v", err, e.Err())
	}
	if s := e.Stats(); s.Finished != (FinishedStats{Error: 3}) {
		t.Errorf("finished: %+v", s.Finished)
	}
}

func TestEveryRequestEndsOnceAroundClose(t *testing.T) {
	e := mustOpen(t, Options{Model: cycles(t, modeltest.Options{}), Device: "cpu", MaxNumSeqs: 4}.drafting("ngram", 3))
	var admitted atomic.Uint64
	var callers sync.WaitGroup
	for caller := range 12 {
		callers.Go(func() {
			for i := caller; ; i++ {
				ctx, cancel := context.WithCancel(t.Context())
				stream, err := e.Generate(ctx, recite(phrase, 1+i%20))
				if err == nil {
					if i%3 == 0 {
						cancel()
					}
					if admitted.Add(1) == 200 {
						_ = e.Close() // checked by the second Close, at the end of the test
					}
					_, err = stream.Collect()
				}
				cancel()
				if errors.Is(err, ErrClosed) {
					return
				} else if err != nil && !errors.Is(err, context.Canceled) {
					t.Error(err)
				}
				e.Stats()
			}
		})
	}
	callers.Wait()
	s := e.Stats()
	if f := s.Finished; f.Length+f.Abort+f.Error != admitted.Load() || f.Length == 0 || f.Abort == 0 {
		t.Errorf("%d requests ended as %+v", admitted.Load(), f)
	}
	requireIdle(t, s)
}

// overflowAt gives a token an embedding that makes every logit after it NaN.
func overflowAt(token int) modeltest.Options {
	return modeltest.Options{Edit: func(tensors map[string]modeltest.Tensor) {
		table := tensors["model.embed_tokens.weight"]
		copy(table.Data[4*token*table.Shape[1]:], device.Bytes([]float32{float32(math.Inf(1))}))
	}}
}

func TestNonFiniteLogitsFailOneRequest(t *testing.T) {
	sound, damaged := cycles(t, modeltest.Options{}), cycles(t, overflowAt('H'))
	reachesH := Request{Prompt: spell("A"), MaxTokens: 15, Temperature: new(0.0)}
	for name, proposer := range map[string]string{"off": "", "sound draft": sound, "damaged draft": damaged} {
		t.Run(name, func(t *testing.T) {
			e := mustOpen(t, Options{Model: damaged}.drafting(proposer, 4))
			other, failing := submit(t.Context(), t, e, recite(phrase, 50)), submit(t.Context(), t, e, reachesH)
			if got, err := failing.Collect(); !errors.Is(err, errNonFinite) || got.Text != "BCDEFGH" {
				t.Errorf("the request gave %+v and %v", got, err)
			}
			requireOutput(t, join(t, other), recital(phrase, 50), recital(phrase, 50), FinishLength)
			requireOutput(t, generate(t, e, recite(phrase, 5))[0], phrase, phrase, FinishLength)
			if s := e.Stats(); s.Finished != (FinishedStats{Length: 2, NonFinite: 1}) {
				t.Errorf("finished: %+v", s.Finished)
			}
		})
	}
	t.Run("in the draft alone", func(t *testing.T) {
		sampled := reachesH
		sampled.Temperature = new(0.1)
		for _, output := range generate(t, mustOpen(t, Options{Model: sound}.drafting(damaged, 4)), reachesH, sampled) {
			requireOutput(t, output, alphabet[1:], alphabet[1:], FinishLength)
		}
	})
}
