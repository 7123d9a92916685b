package engine

import (
	"context"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"hunch/internal/device"
)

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

// A failure prints the seed that repeats it.
func TestSimulatedTraffic(t *testing.T) {
	o := shapes(t)
	rapid.Check(t, func(t *rapid.T) { simulateTraffic(t, o) })
}

// The seeds are fixed here, because a few random runs can miss an event by chance.
func TestSimulatedTrafficHasEveryEvent(t *testing.T) {
	o, runs := shapes(t), map[string]int{}
	traffic := rapid.Custom(func(t *rapid.T) Stats { return simulateTraffic(t, o) })
	for seed := range 20 {
		s := traffic.Example(seed)
		for event, count := range map[string]uint64{
			"preemption": s.Preemptions, "prefix hit": s.PrefixHits, "accepted draft": s.Speculation.AcceptedTokens,
			"cancellation": s.Finished.Abort, "device error": s.Finished.Error, "non-finite logit": s.Finished.NonFinite,
		} {
			runs[event] += int(min(count, 1))
		}
	}
	for event, count := range runs {
		if t.Logf("%s: %d runs", event, count); count == 0 {
			t.Errorf("no run had a %s", event)
		}
	}
}

// simulateTraffic runs the real loop and governor, and checks their invariants at every step.
func simulateTraffic(t *rapid.T, o Options) Stats {
	between := func(name string, low, high int) int { return rapid.IntRange(low, high).Draw(t, name) }
	// Rapid favours small numbers, and only many long requests fill the pool.
	mostly := func(name string, high, low int) int { return high - between(name, 0, high-low) }
	o.BlockSize, o.NumBlocks = 16, between("blocks", 8, 24)
	o.MaxNumSeqs, o.MaxNumBatchedTokens = mostly("sequences", 8, 1), between("budget", 8, 96)
	o.Speculation.Policy = rapid.SampledFrom([]string{"fixed", "adaptive"}).Draw(t, "policy")
	o.Speculation.SyntheticAcceptance = new(float64(between("acceptance", 0, 10)) / 10)
	dev := &faulty{card: newCard(h100, 1<<34)}
	e, err := newEngine(o)
	if err != nil {
		t.Fatal(err)
	}
	l, err := e.start(t.Context(), dev)
	if err != nil {
		t.Fatal(err)
	}

	var all []*sequence
	arrivals, failsAt := mostly("requests", 24, 1), mostly("failure", 600, 0)
	for step := 0; len(all) < arrivals || len(e.mailbox.open) > 0; step++ {
		// The rare events are in the middle, where rapid draws least.
		switch event := between("event", 0, 40); {
		case len(all) < arrivals && (event < 12 || len(e.mailbox.open) == 0):
			r := greedy(randomPrompt(between("text", 0, 2), between("prompt", 1, 60)), mostly("output", 68, 1))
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
		if step == failsAt {
			dev.failure = errors.New("an illegal memory access")
		}
		if !turnFairly(t, l) || e.Err() != nil && !l.turn() {
			break
		}
		dev.invalid = false
	}
	s := e.Stats()
	requireEnded(t, all, s)
	return s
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
