package engine

import (
	"context"
	"errors"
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

// simulateTraffic runs the real loop and governor until every request has ended, somehow.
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

	var all []*job
	lengths := map[*Stream]int{}
	arrivals, failsAt := mostly("requests", 24, 1), mostly("failure", 600, 0)
	for step := 0; len(all) < arrivals || len(e.mailbox.open) > 0; step++ {
		// The rare events are in the middle, where rapid draws least.
		switch event := between("event", 0, 40); {
		case len(all) < arrivals && (event < 12 || len(e.mailbox.open) == 0):
			r := greedy(randomPrompt(between("text", 0, 2), between("prompt", 1, 60)), mostly("output", 68, 1))
			if event%4 > 0 {
				r.StopTokens = []int32{neverDrawn}
			}
			j, err := e.newJob(r, [][]int32{r.Prompt}, max(between("choices", -8, 6), 1))
			if err != nil || e.mailbox.submit(context.Background(), j) != nil {
				t.Fatal(err)
			}
			for _, stream := range j.streams() {
				lengths[stream] = r.MaxTokens
			}
			all = append(all, j)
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
		if signal(e.mailbox.wake); !l.turn() || e.Err() != nil && !l.turn() {
			break
		}
		dev.invalid = false
	}
	s := e.Stats()
	requireEnded(t, lengths, s)
	return s
}

func requireEnded(t *rapid.T, lengths map[*Stream]int, s Stats) {
	var ended FinishedStats
	for stream, length := range lengths {
		if !stream.ended() {
			t.Fatalf("a request has not ended: %+v", stream)
		}
		switch got, err := stream.Collect(); {
		case err == nil && len(got.Tokens) == length:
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
