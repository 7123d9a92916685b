package engine

import (
	"errors"
	"slices"
	"testing"
	"time"

	"hunch/engine/internal/reply"
	"hunch/internal/device"
	"hunch/internal/model/modeltest"
	"hunch/proposer"
)

func TestAPanicFailsOneRequest(t *testing.T) {
	o := Options{Model: cycles(t, modeltest.Options{}), Device: "cpu"}.drafting("ngram", 4)
	for name, damage := range map[string]func(*Engine, *job){
		"in its text": func(e *Engine, j *job) {
			j.replies = reply.NewRules(reply.Options{Tokenizer: e.text.tokenizer, Stop: []string{""}})
		},
		"in its lookup": func(_ *Engine, j *job) {
			j.choices[0].prompt.index = proposer.NewIndex(make([]int32, 999), 2, 4)
		},
	} {
		for _, o := range []Options{o, o.adaptively(4)} {
			e := mustOpen(t, o)
			other, j := submit(t.Context(), t, e, recite(phrase, 50)), must(e.jobOf(recite(phrase, 50)))(t)
			damage(e, j)
			if err := e.mailbox.submit(t.Context(), j); err != nil {
				t.Fatal(err)
			}
			got, err := j.streams()[0].Collect()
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
	e := must(open(t.Context(), o, wrapped(w.wrap)))(t)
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
