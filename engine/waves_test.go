package engine

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"hunch/internal/model/modeltest"
)

// cells are the loads under which adaptive speculation is compared, each with its target against off on an H100.
var cells = []struct {
	load
	target float64
}{
	{load{in: 128, out: 512, atOnce: 1, requests: 8, acceptance: 0.72}, 1.9},
	{load{in: 128, out: 512, atOnce: 10, requests: 10, acceptance: 0.72}, 1.45},
	{load{in: 128, out: 512, atOnce: 32, requests: 32, acceptance: 0.72}, 1.1},
	{load{in: 1024, out: 128, atOnce: 10, requests: 10, acceptance: 0.72}, 1.1},
	{load{in: 1024, out: 128, atOnce: 100, requests: 100, acceptance: 0.72}, 0.98},
	{load{in: 128, out: 512, atOnce: 1, requests: 8, acceptance: 0.1}, 0.98},
	{load{in: 128, out: 512, atOnce: 32, requests: 32, acceptance: 0.1}, 0.98},
	{load{in: 128, out: 512, atOnce: 256, requests: 256, acceptance: 0.1}, 0.98},
	{load{in: 1024, out: 128, atOnce: 10, requests: 30, acceptance: 0.72, interval: time.Second / 4}, 0.98},
	{load{in: 128, out: 256, atOnce: 10, requests: 10, acceptance: 0.72, joining: 30000}, 0.98},
	{load{in: 128, out: 192, atOnce: 100, requests: 100, acceptance: 0.72}, 0.98},
}

func (l load) fixedModes() []mode {
	if l.atOnce > 100 {
		return nil
	}
	return []mode{1, 3, 5}
}

// simulate returns a rig on a card whose cache holds what an H100's does beside the 70B and the 3B.
func simulate(t testing.TB, s speeds, proposer bool) *rig {
	o := shapes(t)
	if o.BlockSize, o.NumBlocks = 32, 4200; !proposer {
		o.Speculation = Speculation{}
	}
	o.Speculation.SyntheticAcceptance = new(0.0)
	return newRig(t, o, only(newCard(s, 1<<37)))
}

// The governor is told nothing about the card, and has to find its curve. Each cell meets what the last left behind.
func TestAdaptiveNeverLosesOnSimulatedCards(t *testing.T) {
	for name, s := range map[string]speeds{"h100": h100, "a100": a100, "desktop": desktop} {
		t.Run(name, func(t *testing.T) {
			// The other modes run apart, so that their timings teach the governor nothing.
			governed, other := simulate(t, s, true), simulate(t, s, true)
			for _, c := range cells {
				if testing.Short() && c.in*c.out*c.requests > 1e6 {
					continue
				}
				got, plain := governed.run(t, c.load, adaptive), other.run(t, c.load, off)
				best := plain.speed
				for _, m := range c.fixedModes() {
					best = max(best, other.run(t, c.load, m).speed)
				}
				gain, target := got.speed/plain.speed, c.target
				t.Logf("%-34v %.3f× off, %.3f× the best fixed, estimated %.3f, length %.2f",
					c.load, gain, got.speed/best, got.gain, got.length)
				if name != "h100" {
					target = 0.98
				}
				if gain < target || got.speed < 0.95*best {
					t.Errorf("%v: %.3f× off and %.3f× the best fixed length", c.load, gain, got.speed/best)
				}
				requireNoStall(t, c.load, got, plain)
				if got.gain < 0.9*gain || got.gain > 1.1*gain {
					t.Errorf("%v: a gain of %.3f is estimated as %.3f", c.load, gain, got.gain)
				}
			}
		})
	}
}

// Where drafts just fail to pay, a lucky estimate can set the draft model reading every request, and then hardly
// drafting. Probes alone take 0.5%.
func TestAdaptiveHoldsNearBreakingEven(t *testing.T) {
	governed, other := simulate(t, h100, true), simulate(t, h100, true)
	for _, c := range []struct {
		acceptance float64
		crowds     []int
	}{{0.5, []int{32, 40, 48, 56}}, {0.72, []int{64, 72, 80, 90, 100, 110, 120, 132}}} {
		for _, atOnce := range c.crowds {
			for _, out := range []int{192, 512} {
				l := load{in: 128, out: out, atOnce: atOnce, requests: atOnce, acceptance: c.acceptance}
				if gain := governed.run(t, l, adaptive).speed / other.run(t, l, off).speed; gain < 0.98 {
					t.Errorf("%v: %.3f× off", l, gain)
				}
			}
		}
	}
}

func TestALongPromptStallsNoStream(t *testing.T) {
	// The draft model has to read the whole prompt as well, because much output follows.
	l := load{in: 128, out: 8000, atOnce: 10, requests: 10, acceptance: 0.72, joining: 28000}
	r := simulate(t, h100, true)
	for _, l.onThroughout = range []bool{false, true} {
		got := r.run(t, l, adaptive)
		if read := got.stats.Speculation.CatchUpTokens; got.gap > 1500*time.Millisecond || read < uint64(l.joining) {
			t.Errorf("on throughout %t: the longest gap is %v, and the draft model caught up on %d tokens",
				l.onThroughout, got.gap, read)
		}
	}
	alone := r.run(t, load{in: 28000, out: 4000, atOnce: 1, requests: 1, acceptance: 0.72}, adaptive)
	if alone.gap > 100*time.Millisecond || alone.gain < 1.4 {
		t.Errorf("alone, the longest gap is %v and the gain %.2f", alone.gap, alone.gain)
	}
}

// The cache holds 134,400 tokens, and these requests come to 163,840.
func TestAWaveThatOutgrowsTheCacheQueues(t *testing.T) {
	r := simulate(t, h100, true)
	for _, openEnded := range []bool{false, true} {
		l := load{in: 128, out: 512, atOnce: 256, requests: 256, acceptance: 0.72, openEnded: openEnded}
		// Only finished requests can tell how long those of unknown length are.
		r.run(t, l, adaptive)
		if got := r.run(t, l, adaptive); got.stats.Preemptions > 0 || got.gap > time.Second || got.running < 200 {
			t.Errorf("open-ended %t: %d preemptions, a gap of %v, and %d at once",
				openEnded, got.stats.Preemptions, got.gap, got.running)
		}
	}
}

// The cache holds four whole contexts.
func TestChatsWithoutALimitRunAtOnce(t *testing.T) {
	r := simulate(t, h100, true)
	for i := range 64 {
		submit(t.Context(), t, r.Engine, Request{Prompt: randomPrompt(i, 1000), StopTokens: []int32{neverDrawn}})
	}
	for range 100 {
		r.do(t, func() error { r.loop.turn(); return r.Err() })
	}
	if s := r.Stats(); s.Running != 64 || s.Preemptions > 0 {
		t.Errorf("%d run, after %d preemptions", s.Running, s.Preemptions)
	}
}

func TestAnUnusedDraftModelCostsNothing(t *testing.T) {
	r := simulate(t, h100, true)
	for name, c := range map[string]struct {
		load
		mode
	}{
		"switched off":              {load{in: 128, out: 64, atOnce: 4, requests: 4, acceptance: 0.9}, off},
		"too little output follows": {load{in: 16000, out: 8, atOnce: 1, requests: 2, acceptance: 0.9}, adaptive},
	} {
		if s := r.run(t, c.load, c.mode).stats; s.Time.Propose > 0 || s.Speculation.Lengths[0] == 0 {
			t.Errorf("%s: %+v", name, s)
		}
	}
}

func requireNoStall(t testing.TB, l load, got, plain outcome) {
	t.Helper()
	times := func(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }
	if got.tpot > times(plain.tpot, 1.05) || got.ttft > times(plain.ttft, 1.05)+plain.step ||
		got.gap > plain.gap+100*time.Millisecond {
		t.Errorf("%v: TPOT %v, TTFT %v and a gap of %v, against %v, %v and %v",
			l, got.tpot, got.ttft, got.gap, plain.tpot, plain.ttft, plain.gap)
	}
}

var (
	waveStreams   = flag.Int("waves.streams", 8, "requests that a one-stream cell of BenchmarkWaves averages")
	waveModel     = flag.String("waves.model", "../testdata/shapes/llama-3.3-70b-awq", "the target's configuration")
	waveDraft     = flag.String("waves.draft", "../testdata/shapes/llama-3.2-3b-awq", "the draft's; empty loads none")
	waveMemory    = flag.Float64("waves.memory", 0.8, "the share of the GPU's memory to use")
	waveUncached  = flag.Bool("waves.uncached", false, "turn prefix caching off")
	waveSimulated = flag.Bool("waves.simulated", false, "run on a simulated H100, and not on HUNCH_TEST_DEVICE")
)

// BenchmarkWaves loads dummy weights once and sends each cell's prompts under each mode, with synthetic acceptance.
// Choose cells and modes with -bench, as in 'Waves/x32-a0.72/(off|adaptive)', and repeats with -count. Off is
// run once for cells that differ only in acceptance.
func BenchmarkWaves(b *testing.B) {
	if exact && !*waveSimulated {
		b.Skip("the full shapes need HUNCH_TEST_DEVICE=cuda; or pass -waves.simulated")
	}
	var r *rig
	if *waveSimulated {
		r = simulate(b, h100, *waveDraft != "")
	} else {
		o := Options{
			Model: *waveModel, Device: modeltest.DeviceName(), LoadFormat: "dummy", SkipTokenizerInit: true,
			KVCacheDType: "fp8", MaxModelLen: 32768, GPUMemoryUtilization: *waveMemory, Seed: new(int64(1)),
			NoPrefixCaching: *waveUncached, Speculation: Speculation{Model: *waveDraft, SyntheticAcceptance: new(0.0)},
		}
		r = newRig(b, o, wrapped())
	}
	fmt.Printf("%s, dummy weights, synthetic acceptance, a cache of %d tokens, ready after %.1f s\n",
		r.info.Device, r.info.NumBlocks*r.info.BlockSize, r.now().Seconds())
	plain := map[load]outcome{}
	for _, c := range cells {
		if c.atOnce == 1 {
			c.requests = *waveStreams
		}
		traffic := c.load
		traffic.acceptance = 0
		for _, m := range append([]mode{off, adaptive}, c.fixedModes()...) {
			if _, known := plain[traffic]; m == off && known || m != off && *waveDraft == "" {
				continue
			}
			b.Run(fmt.Sprint(c.load, "/", m), func(b *testing.B) {
				var got outcome
				for b.Loop() {
					got = r.run(b, c.load, m)
				}
				if m == off {
					plain[traffic] = got
				}
				got.report(b, plain[traffic])
			})
		}
	}
	b.Run("second-turn", func(b *testing.B) {
		for b.Loop() {
			turn := load{in: 8000, out: 2, atOnce: 1, requests: 1}
			cold := r.run(b, turn, off)
			turn.in, turn.again = 8100, true
			b.ReportMetric(cold.ttft.Seconds()*1e3, "cold-ttft-ms")
			b.ReportMetric(r.run(b, turn, off).ttft.Seconds()*1e3, "ttft-ms")
		}
	})
}

func (o outcome) report(b *testing.B, plain outcome) {
	if plain.speed > 0 {
		b.ReportMetric(o.speed/plain.speed, "×off")
	}
	for unit, d := range map[string]time.Duration{"tpot-ms": o.tpot, "ttft-ms": o.ttft, "gap-ms": o.gap} {
		b.ReportMetric(d.Seconds()*1e3, unit)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(o.wall.Seconds(), "wall-s")
	b.ReportMetric(o.speed, "tokens/s")
	b.ReportMetric(o.idle.Seconds()*1e6, "idle-µs/step")
	b.ReportMetric(o.length, "drafted/step")
	b.ReportMetric(o.gain, "estimated-gain")
	b.ReportMetric(ratio(uint64(o.stats.Time.Propose), uint64(o.stats.Time.total())), "proposing-share")
	b.ReportMetric(float64(o.stats.Preemptions), "preemptions")
}
