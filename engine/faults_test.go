package engine

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
	"hunch/proposer"
)

func TestAPanicFailsOneRequest(t *testing.T) {
	o := Options{Model: cycles(t, modeltest.Options{}), Device: "cpu"}.drafting("ngram", 4)
	for name, damage := range map[string]func(*sequence){
		"in its text":   func(seq *sequence) { seq.text.stops = []stopString{{}} },
		"in its lookup": func(seq *sequence) { seq.lookup = proposer.NewLookup(make([]int32, 999), spell("x"), 2, 4) },
	} {
		for _, o := range []Options{o, o.adaptively(4)} {
			e := mustOpen(t, o)
			other, seq := submit(t.Context(), t, e, recite(phrase, 50)), must(e.newSequence(recite(phrase, 50)))(t)
			damage(seq)
			if err := e.mailbox.submit(t.Context(), seq); err != nil {
				t.Fatal(err)
			}
			got, err := seq.stream.Collect()
			if requireError(t, err, "internal error", "out of range"); got.Finish != "" {
				t.Errorf("%s: %+v", name, got)
			}
			requireOutput(t, join(t, other), recital(phrase, 50), recital(phrase, 50), FinishLength)
			if s := e.Stats(); s.Finished != (FinishedStats{Length: 1, Error: 1}) || e.Err() != nil {
				t.Errorf("%s: %+v and %v", name, s.Finished, e.Err())
			}
			requireIdle(t, e.Stats())
		}
	}
}

func TestAPanicInAStepEndsEveryRequest(t *testing.T) {
	var w watcher
	e := mustOpen(t, Options{Model: cycles(t, modeltest.Options{}), Device: "cpu"}, w.wrap)
	w.see = func(device.Batch, bool) { panic("a bug") }
	_, err := submit(t.Context(), t, e, recite(phrase, 9)).Collect()
	requireError(t, err, "a bug")
	requireError(t, e.Err(), "a bug")
}

func TestAStuckStepEndsEveryRequest(t *testing.T) {
	const timeout = 300 * time.Millisecond
	var w watcher
	o := Options{Model: cycles(t, modeltest.Options{}), Device: "cpu", MaxNumSeqs: 1, StepTimeout: timeout}
	e := must(open(t.Context(), o, wrapped(backendFor(o), w.wrap)))(t)
	stuck, release := make(chan struct{}), make(chan struct{})
	w.see = func(device.Batch, bool) { close(stuck); <-release }

	time.Sleep(2 * timeout) // Being idle is not being stuck.
	running := submit(t.Context(), t, e, recite(phrase, 9))
	<-stuck
	streams := []*Stream{running}
	if arriving, err := e.Generate(t.Context(), recite(phrase, 9)); err == nil {
		streams = append(streams, arriving)
	}
	<-e.Done()
	requireError(t, e.Err(), "stuck", "--step-timeout")
	requireError(t, e.Close(), "stuck")
	// If the step does end after all, nothing follows the error.
	close(release)
	<-e.stopped
	for _, stream := range streams {
		if got, err := stream.Collect(); !errors.Is(err, e.Err()) || len(got.Tokens) > 0 {
			t.Errorf("a request gave %+v and %v", got, err)
		}
	}
}

// faulty is a card that can be made to fail, or to find logits that are not finite.
type faulty struct {
	*card
	failure error
	invalid bool
}

func (f *faulty) Read(dst []byte, src device.Buffer, offset int64) error {
	_ = f.card.Read(dst, src, offset)
	if f.invalid {
		copy(dst[len(dst)-4:], device.Bytes([]int32{device.Invalid}))
	}
	return f.failure
}

// TestSimulatedTraffic runs the real loop and governor. A failure prints the seed that repeats it.
func TestSimulatedTraffic(t *testing.T) {
	base, seen := shapes(t), Stats{}
	rapid.Check(t, func(t *rapid.T) {
		between := func(name string, low, high int) int { return rapid.IntRange(low, high).Draw(t, name) }
		o := base
		o.BlockSize, o.NumBlocks = 16, between("blocks", 8, 24)
		o.MaxNumSeqs, o.MaxNumBatchedTokens = between("sequences", 1, 8), between("budget", 8, 96)
		o.Speculation.Policy = rapid.SampledFrom([]string{"fixed", "adaptive"}).Draw(t, "policy")
		o.Speculation.SyntheticAcceptance = new(float64(between("acceptance", 0, 10)) / 10)
		dev := &faulty{card: newCard(h100, 1<<34)}
		e, err := newEngine(o)
		if err != nil {
			t.Fatal(err)
		}
		l, err := e.start(t.Context(), dev, true)
		if err != nil {
			t.Fatal(err)
		}

		var all []*sequence
		arrivals, failsAt := between("requests", 1, 24), between("failure", 0, 900)
		for step := 0; len(all) < arrivals || len(e.mailbox.open) > 0; step++ {
			// Rapid favours small numbers, so the rare events are in the middle.
			switch event := between("event", 0, 40); {
			case len(all) < arrivals && (event < 12 || len(e.mailbox.open) == 0):
				r := greedy(randomPrompt(between("text", 0, 2), between("prompt", 1, 60)), between("output", 1, 68))
				seq, err := e.newSequence(r)
				if err != nil || e.mailbox.submit(context.Background(), seq) != nil {
					t.Fatal(err)
				}
				all = append(all, seq)
			case event == 20:
				e.mailbox.cancel(all[between("cancelled", 0, len(all)-1)], context.Canceled)
			case event == 21:
				dev.invalid = true
			case event == 22:
				_ = e.SetSpeculation(!e.SpeculationEnabled())
			}
			if step == failsAt+10 {
				dev.failure = errors.New("an illegal memory access")
			}
			if !turnFairly(t, l) || e.Err() != nil && !l.turn() {
				break
			}
			dev.invalid = false
		}
		s := e.Stats()
		requireEnded(t, all, s)
		seen.Preemptions, seen.PrefixHits = seen.Preemptions+s.Preemptions, seen.PrefixHits+s.PrefixHits
		seen.Finished.Abort += s.Finished.Abort
		seen.Finished.Error += s.Finished.Error
		seen.Finished.NonFinite += s.Finished.NonFinite
	})
	if f := seen.Finished; min(seen.Preemptions, seen.PrefixHits, f.Abort, f.Error, f.NonFinite) == 0 {
		t.Errorf("an event never happened: %+v", seen)
	}
}

// turnFairly takes a turn of the loop. The oldest request has to advance, so every request does in time.
func turnFairly(t *rapid.T, l *loop) (going bool) {
	queue, valid := slices.Concat(l.scheduler.running, l.scheduler.waiting), 0
	if len(queue) > 0 {
		valid = queue[0].target.valid
	}
	signal(l.mailbox.wake)
	going = l.turn()
	if len(queue) > 0 && l.mailbox.cause() == nil && !queue[0].ended() && queue[0].target.valid <= valid {
		t.Fatalf("the oldest request stands still: %+v", queue[0])
	}
	checkBlocks(t, l.scheduler)
	return going
}

func requireEnded(t *rapid.T, all []*sequence, s Stats) {
	var ended FinishedStats
	for _, seq := range all {
		if !seq.stream.ended() {
			t.Fatalf("a request has not ended: %+v", seq)
		}
		switch got, err := seq.stream.Collect(); {
		case err == nil && len(got.Tokens) == seq.limit-seq.prompt:
			ended.Length++
		case errors.Is(err, context.Canceled):
			ended.Abort++
		case errors.Is(err, errNonFinite):
			ended.NonFinite++
		case err != nil && got.Finish == "":
			ended.Error++
		}
	}
	if ended != s.Finished || s.CacheUsage > 0 || s.Running+s.Waiting > 0 {
		t.Fatalf("the requests ended as %+v: %+v", ended, s)
	}
}

// Every tenth prompt takes a sixth of the cache, which holds about 40 requests of this mix.
func TestOverloadKeepsItsThroughput(t *testing.T) {
	r, peak := simulate(t, h100, true), 0.0
	crowds := []int{20, 40, 120, 400}
	if testing.Short() {
		crowds = crowds[1:3]
	}
	for _, atOnce := range crowds {
		l := load{in: 512, out: 512, atOnce: atOnce, requests: slices.Max(crowds), acceptance: 0.72}
		l.everyTenth = 24000
		got := r.run(t, l, adaptive)
		t.Logf("%d at once: %.0f tokens/s, %d preemptions", atOnce, got.speed, got.stats.Preemptions)
		if peak = max(peak, got.speed); got.speed < 0.9*peak {
			t.Errorf("%d at once give %.0f tokens/s, and the peak is %.0f", atOnce, got.speed, peak)
		}
	}
}
