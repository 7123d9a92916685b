package engine

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"hunch/engine/internal/governor"
	"hunch/internal/device"
	"hunch/kernels"
)

// rig sends loads through an engine whose steps it takes itself, by the clock of a simulated card or the real one.
type rig struct {
	*Engine
	loop  *loop
	now   func() time.Duration
	sleep func(time.Duration)
	// owner runs functions on the goroutine that the device belongs to.
	owner chan func()
	// salt keeps a trial from finding its prompts, which are the same in all, in the prefix cache.
	salt int
}

// newRig needs the adaptive policy or no proposer.
func newRig(t testing.TB, o Options, on backend) *rig {
	o.Speculation.RoomForFixed = true
	r, began := &rig{Engine: must(newEngine(o))(t), owner: make(chan func()), sleep: time.Sleep}, time.Now()
	r.now = func() time.Duration { return time.Since(began) }
	go func() {
		for f := range r.owner {
			f()
		}
	}()
	t.Cleanup(func() { close(r.owner) })
	var dev device.Device
	r.do(t, func() (err error) {
		dev, err = on.open(kernels.Options{Device: o.Device, Invariant: o.Deterministic})
		return err
	})
	t.Cleanup(func() { r.do(t, dev.Close) })
	r.do(t, func() (err error) { r.loop, err = r.start(t.Context(), dev); return err })
	if o.Speculation.enabled() && !r.options.Speculation.adaptive() {
		t.Fatal("a rig needs the adaptive policy")
	}
	if simulated, ok := dev.(interface{ itself() *card }); ok {
		c := simulated.itself()
		c.warm = true
		r.now, r.sleep = func() time.Duration { return c.now }, func(d time.Duration) { c.now += d }
	}
	return r
}

func (r *rig) do(t testing.TB, f func() error) {
	t.Helper()
	done := make(chan error)
	r.owner <- func() { done <- f() }
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}

// load is a number of requests with distinct prompts, of which some are in flight at once.
type load struct {
	in, out, atOnce, requests int
	acceptance                float64
	// interval, if set, is the mean time between arrivals, which are a Poisson process.
	interval time.Duration
	// joining, if set, is the length of one more prompt, which comes after a second. Speculation is off until it has
	// been answered, unless onThroughout is set.
	joining      int
	onThroughout bool
	// everyTenth, if set, is the length of every tenth prompt.
	everyTenth int
	// openEnded is set if the engine is not told that every output has its full length.
	openEnded bool
	// again is set if the prompts may be found in the prefix cache, as those of the trial before.
	again bool
}

func (l load) String() string {
	name := fmt.Sprintf("in%d-out%d-x%d-a%v", l.in, l.out, l.atOnce, l.acceptance)
	if l.interval > 0 {
		name += "-arrivals"
	}
	if l.joining > 0 {
		name += "-joined"
	}
	return name
}

// mode is a fixed draft length, or one of these.
type mode int

const off, adaptive mode = 0, -1

func (m mode) String() string {
	return cmp.Or(map[mode]string{off: "off", adaptive: "adaptive"}[m], fmt.Sprint("fixed", int(m)))
}

// outcome has means over requests, but for speed (output tokens over wall time) and the longest gap in a stream.
type outcome struct {
	speed                 float64
	wall, tpot, ttft, gap time.Duration
	// step is a step's mean duration, and idle the part of that in which the device had no work.
	step, idle time.Duration
	// length is the mean draft length, and gain the engine's own estimate.
	length, gain float64
	// running is the most requests that ran at once.
	running int
	stats   Stats
}

type flight struct {
	stream            *Stream
	sent, first, last time.Duration
	tokens            int
	joins             bool
}

// trial is the state of one run of a load.
type trial struct {
	*rig
	load
	mode
	began, slept time.Duration
	// due is when the next request arrives, and room when a place last became free.
	due, room time.Duration
	arrivals  *rand.Rand
	sent      int
	flights   []*flight
	outcome
	tokens, ended int
}

func (r *rig) run(t testing.TB, l load, m mode) outcome {
	t.Helper()
	tr := &trial{rig: r, load: l, mode: m}
	r.do(t, tr.run)
	return tr.outcome
}

func (t *trial) run() error {
	// Every mode meets the same luck, which is keyed by the request's seed and the position.
	t.seedsUsed.Store(0)
	if !t.again {
		t.salt++
	}
	if synthetic := t.options.Speculation.SyntheticAcceptance; synthetic != nil {
		*synthetic = t.acceptance
	}
	s := &t.loop.speculation
	if s.policy, t.loop.stats = s.opened, newStats(t.info.SpeculativeTokens); t.mode > 0 {
		s.policy = &governor.Fixed{}
	}
	if err := t.SetSpeculation(t.mode != off && (t.joining == 0 || t.onThroughout)); err != nil {
		return err
	}
	t.began, t.arrivals = t.now(), rand.New(rand.NewPCG(uint64(t.in), 0))
	for t.due = t.began; t.sent < t.requests || len(t.flights) > 0; {
		if err := t.send(); err != nil {
			return err
		}
		if len(t.flights) == 0 {
			pause := t.due - t.now()
			t.slept += pause
			t.sleep(pause)
			continue
		}
		if err := t.loop.step(); err != nil {
			return err
		}
		if t.running = max(t.running, t.loop.stats.Running); len(t.flights) >= t.atOnce {
			t.room = t.now()
		}
		t.flights = slices.DeleteFunc(t.flights, t.receive)
	}
	return t.sumUp(t.loop.stats)
}

func (t *trial) sumUp(s Stats) error {
	if failed := t.sent - t.ended; failed > 0 {
		return fmt.Errorf("%d requests failed: %+v", failed, s.Finished)
	}
	t.wall, t.stats, t.gain = t.now()-t.began, s, s.Time.EstimatedGain()
	t.speed = float64(t.tokens) / t.wall.Seconds()
	t.tpot, t.ttft = t.tpot/time.Duration(t.ended), t.ttft/time.Duration(t.ended)
	t.step = (t.wall - t.slept) / time.Duration(s.Steps)
	t.idle = t.step - s.Time.total()/time.Duration(s.Steps)
	t.length = ratio(s.Speculation.DraftTokens, s.Speculation.Drafts+s.Speculation.Lengths[0])
	return nil
}

func (t *trial) send() error {
	for t.sent < t.requests && len(t.flights) < t.atOnce && t.now() >= t.due {
		if err := t.launch(t.in, t.out, max(t.due, t.room)); err != nil {
			return err
		}
		t.due += time.Duration(t.arrivals.ExpFloat64() * float64(t.interval))
	}
	if t.joining == 0 || t.now()-t.began < time.Second {
		return nil
	}
	err := t.launch(t.joining, t.out/2, t.began+time.Second)
	t.joining, t.flights[len(t.flights)-1].joins = 0, true
	return err
}

func (t *trial) launch(in, out int, sent time.Duration) error {
	if t.everyTenth > 0 && t.sent%10 == 9 {
		in = t.everyTenth
	}
	request := greedy(randomPrompt(t.sent, in), out)
	if request.CacheSalt = fmt.Sprint(t.salt); t.openEnded {
		request.StopTokens = []int32{neverDrawn}
	}
	if t.sent++; t.mode > 0 {
		request.SpeculativeTokens = new(int(t.mode))
	}
	j, err := t.jobOf(request)
	if err != nil {
		return err
	}
	t.loop.scheduler.Add(j.queued)
	t.flights = append(t.flights, &flight{stream: j.streams()[0], sent: sent})
	return nil
}

// receive reports whether a flight has ended.
func (t *trial) receive(f *flight) bool {
	delta, err := f.stream.take()
	if len(delta.Tokens) == 0 {
		return err != nil
	}
	now := t.now()
	if f.tokens == 0 {
		f.first, f.last = now, now
		if f.joins {
			t.switchedOff.Store(t.mode == off)
		}
	}
	t.gap, t.tokens = max(t.gap, now-f.last), t.tokens+len(delta.Tokens)
	f.last, f.tokens = now, f.tokens+len(delta.Tokens)
	if delta.Finish != "" {
		t.ended++
		t.ttft += f.first - f.sent
		t.tpot += (f.last - f.first) / time.Duration(f.tokens-1)
	}
	return delta.Finish != ""
}
