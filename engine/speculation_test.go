package engine

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/model/modeltest"
)

func tiny(t testing.TB) Options {
	return Options{Model: modeltest.Write(t, "llama", modeltest.Options{})}
}

func tinyDraft(t testing.TB) string { return modeltest.WriteDraft(t, "llama", modeltest.Options{}) }

// Every other test compares with the plain engine, so this one ties that to the model.
func TestEachTokenWinsItsDraw(t *testing.T) {
	o := tiny(t)
	o.MaxNumBatchedTokens = 16
	sampled := Request{Prompt: randomPrompt(2, 37), MaxTokens: 40, Temperature: new(1.5), Seed: new(int64(-7))}
	sampled.Choice = 3
	requests := []Request{greedy(randomPrompt(1, 5), 40), sampled}
	reference := newOracle(t, o)
	for i, output := range generate(t, mustOpen(t, o), requests...) {
		for n, token := range output.Tokens {
			// The sampler's own arithmetic is float32.
			if gap := reference.shortfalls(requests[i], output.Tokens[:n], token)[0]; gap > max(nearTie(o), 1e-4) {
				t.Fatalf("token %d of request %d is %v short of the best", n, i, gap)
			}
		}
	}
}

func TestSpeculationKeepsTheOutput(t *testing.T) {
	for _, c := range []struct{ name, cache string }{{"llama", "auto"}, {"llama-awq32", "fp8_e4m3"}} {
		t.Run(c.name, func(t *testing.T) {
			o := Options{Model: modeltest.Write(t, c.name, modeltest.Options{}), KVCacheDType: c.cache}
			// A random model seldom repeats two tokens.
			o.Speculation.LookupMin = 1
			requests := mixed(16, 60)
			want, j := generate(t, mustOpen(t, o), requests...), newJudge(t, o)

			for name, proposer := range map[string]string{
				"lookup": "[ngram]", "draft": modeltest.WriteDraft(t, c.name, modeltest.Options{}),
			} {
				t.Run(name, func(t *testing.T) {
					e := mustOpen(t, o.drafting(proposer, 4))
					together := generate(t, e, requests...)
					var alone []Delta
					for _, r := range requests {
						alone = append(alone, generate(t, e, r)...)
					}
					for _, got := range [][]Delta{together, alone} {
						j.requireEqual(t, requests, got, want)
						for kind := range 2 {
							requireAccepted(t, everyOther(got[kind:])...)
						}
					}
					if s := e.Stats().Speculation; s.RejectedDrafts == 0 {
						t.Errorf("no draft was rejected: %+v", s)
					}
					t.Logf("%+v", e.Stats().Speculation)
				})
			}
		})
	}
}

func everyOther(outputs []Delta) (picked []Delta) {
	for pair := range slices.Chunk(outputs, 2) {
		picked = append(picked, pair[0])
	}
	return picked
}

// Only acceptance shows a wrong draft cache, because verification repairs the text.
func TestTargetAsItsOwnDraftIsAccepted(t *testing.T) {
	for name, blocks := range map[string]int{"ample pool": 0, "after preemption": 24} {
		t.Run(name, func(t *testing.T) {
			o := tiny(t)
			o.BlockSize, o.NumBlocks, o.MaxNumBatchedTokens = 16, blocks, 48
			e := mustOpen(t, o.drafting(o.Model, 5))
			// Together these outgrow the small pool. The last is preempted, and ends alone with room to draft.
			unseeded := Request{Prompt: randomPrompt(2, 130), MaxTokens: 60, IgnoreEOS: true}
			requests := []Request{seeded(randomPrompt(0, 130), 60, 0), unseeded, greedy(randomPrompt(1, 9), 180)}
			for range 2 {
				if last := overcommit(t, e, requests...)[2]; last.Usage.AcceptedTokens < 50 {
					t.Errorf("the last request hardly drafted: %+v", last.Usage)
				}
			}
			s := e.Stats()
			if rate := s.Speculation.AcceptanceRate(); rate <= 0.98 || exact && rate != 1 {
				t.Errorf("acceptance is %v: %+v", rate, s.Speculation)
			}
			if (s.Preemptions > 0) != (blocks > 0) {
				t.Errorf("%d preemptions", s.Preemptions)
			}
			t.Logf("%d preemptions; %+v", s.Preemptions, s.Speculation)
		})
	}
}

// census counts a device's work.
type census struct {
	device.Device
	passes, samples, reads int
}

// A census has a stopwatch, as a GPU has, so a Sync would be a wait that a GPU makes too.
func (*census) Mark()                      {}
func (*census) Laps([]time.Duration) error { return nil }
func (c *census) Sync() error              { c.reads++; return c.Device.Sync() }

func (c *census) wrap(dev device.Device) device.Device { c.Device = dev; return c }
func (c *census) SetBatch(b device.Batch)              { c.passes++; c.Device.SetBatch(b) }
func (c *census) Sample(op device.Sample)              { c.samples++; c.Device.Sample(op) }

func (c *census) Read(dst []byte, src device.Buffer, offset int64) error {
	c.reads++
	return c.Device.Read(dst, src, offset)
}

func synthetic(t testing.TB, acceptance float64) Options {
	dir := modeltest.Write(t, "llama", modeltest.Options{Layers: 1, Config: map[string]any{
		"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1,
	}})
	o := Options{Model: dir, LoadFormat: "dummy", SkipTokenizerInit: true}
	o.Speculation.SyntheticAcceptance = &acceptance
	return o.drafting(dir, 5)
}

func TestSyntheticAcceptanceGivesItsTokensAStep(t *testing.T) {
	e := mustOpen(t, synthetic(t, 0.72))
	generate(t, e, mixed(16, 900)...)
	s := e.Stats().Speculation
	// A step's yield has a standard deviation of 1.9, so over 4,600 drafts its mean has one of 0.03.
	if length := s.AcceptanceLength(); math.Abs(length-3.07) > 0.1 || math.Abs(s.AcceptanceRate()-0.72) > 0.015 {
		t.Errorf("%v tokens a step at an acceptance of %v: %+v", length, s.AcceptanceRate(), s)
	}
	for position, accepted := range s.AcceptedPerPosition {
		if share := ratio(accepted, s.Drafts); math.Abs(share-math.Pow(0.72, float64(position+1))) > 0.025 {
			t.Errorf("position %d was accepted in %v of the drafts", position, share)
		}
	}
	if info := e.Info(); !info.DummyWeights || valueOr(info.SyntheticAcceptance, 0) != 0.72 {
		t.Errorf("the engine describes itself as %+v", info)
	}
	t.Logf("%.3f tokens a step", s.AcceptanceLength())
}

func TestEveryPassRunsAndTheHostWaitsOnceAStep(t *testing.T) {
	var work census
	e := mustOpen(t, synthetic(t, 1), work.wrap)
	work.passes, work.samples, work.reads = 0, 0, 0
	generate(t, e, greedy(randomPrompt(0, 9), 1+10*6))
	// The prefill, then ten steps of five draft passes and the target's.
	if work.passes != 1+10*6 || work.samples != 1+10*6 || work.reads != 1+10 {
		t.Errorf("%d passes, %d samples and %d reads", work.passes, work.samples, work.reads)
	}
	s := e.Stats().Speculation
	if s.Drafts != 10 || s.EmittedTokens != 60 || s.Efficiency() != 1 || s.AcceptedPerPosition[4] != 10 {
		t.Errorf("the counters are %+v", s)
	}
}

func TestOutputDoesNotDependOnSettings(t *testing.T) {
	cases := 44
	if !exact || testing.Short() {
		cases = 11 // one for each proposer
	}
	modes := []bool{true}
	if !exact {
		modes = append(modes, false)
	}
	for _, deterministic := range modes {
		t.Run(fmt.Sprint("deterministic ", deterministic), func(t *testing.T) {
			o := tiny(t)
			o.Deterministic = deterministic
			trySettings(t, o, cases, tinyFlash(t, "dflash", nil), tinyFlash(t, "dspark-speculators", nil))
		})
	}
}

// Unless it is deterministic, a GPU rounds only the rows of large batches, and the output does depend on them.
func TestOutputDoesNotDependOnSettingsInFP8Arithmetic(t *testing.T) {
	if testing.Short() {
		t.Skip("starts no goroutine that the other settings do not")
	}
	for _, name := range []string{"llama-compressed-scales", "llama-modelopt"} {
		t.Run(name, func(t *testing.T) {
			if modeltest.OpenDevice(t).Info().FP8Rows == 0 {
				t.Skip("this GPU has no FP8 arithmetic")
			}
			model := modeltest.Write(t, name, modeltest.Options{})
			trySettings(t, Options{Model: model, ActivationDType: "fp8", KVCacheDType: "fp8", Deterministic: true}, 12)
		})
	}
}

func trySettings(t *testing.T, base Options, cases int, more ...string) {
	t.Helper()
	base.Speculation.LookupMin = 1
	requests := mixed(8, 30)
	requests[6], requests[7] = held(greedy(requests[1].Prompt, 30), chant), held(requests[7], record)
	requests[3].Prompt, requests[4].Prompt = requests[5].Prompt, requests[5].Prompt[:33]
	requests[0].Logprobs, requests[3].Logprobs, requests[4].Logprobs = new(0), new(2), new(1)
	base.NoPrefixCaching = true
	want, j := generate(t, mustOpen(t, base), undrafted(requests)...), newJudge(t, base)
	config, itself := must(model.ReadConfig(base.Model))(t), base.Model
	if len(config.Recurrent.Layers) > 0 {
		itself = "mtp"
	}
	proposers := []string{
		"", "ngram", "suffix", itself, tinyDraft(t),
		modeltest.WriteSpeculator(t, false, modeltest.Options{}), tinyPard(t),
		modeltest.WriteHead(t, "original-narrow", modeltest.Options{Shape: object{
			"target_hidden_size": readJSON[object](t, base.Model+"/config.json")["hidden_size"],
		}}),
		modeltest.Write(t, "qwen2", modeltest.Options{Layers: 5}), // a poor draft, whose tokens are the larger
	}
	proposers = append(proposers, more...)
	kinds := 1
	if config.Mixed() {
		kinds = 2
	}
	settings := rapid.Custom(func(t *rapid.T) Options {
		o := base.drafting("", rapid.IntRange(1, 8).Draw(t, "length"))
		o.Speculation.Policy = rapid.SampledFrom([]string{"fixed", "adaptive"}).Draw(t, "policy")
		o.MaxNumBatchedTokens = rapid.IntRange(1, 80).Draw(t, "chunk")
		o.NoPrefixCaching = rapid.IntRange(0, 3).Draw(t, "prefix caching") == 0
		o.MaxNumSeqs = rapid.IntRange(1, 6).Draw(t, "sequences")
		o.BlockSize = 16 * rapid.IntRange(1, 3).Draw(t, "tiles")
		o.NumBlocks = kinds*device.BlocksFor(80, o.BlockSize) + rapid.IntRange(0, 20).Draw(t, "spare blocks")
		return o
	})
	var preemptions, accepted, hits uint64
	for seed := range cases {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			o := settings.Example(seed)
			o.Speculation.Model = proposers[seed%len(proposers)]
			if itself == "mtp" { // room for up to three states, and for a pending row
				o.NumBlocks += (1+seed/3%3)*stateBlocks(t, o) + 1
			}
			e := mustOpen(t, o, poison)
			if o.Speculation.Model == "suffix" {
				generate(t, e, requests[1:]...)
			}
			if j.requireEqual(t, requests, overcommit(t, e, requests...), want); t.Failed() {
				t.Logf("with %+v", o)
			}
			preemptions += e.Stats().Preemptions
			hits += e.Stats().PrefixHits
			accepted += e.Stats().Speculation.AcceptedTokens
		})
	}
	if preemptions == 0 || accepted == 0 || hits == 0 {
		t.Errorf("the cases had %d preemptions, %d accepted tokens and %d cached", preemptions, accepted, hits)
	}
}

// filler sets every byte that a device allocates.
type filler struct {
	device.Device
	value byte
}

// poison makes all fresh memory NaN, in every type.
func poison(dev device.Device) device.Device { return filler{dev, 0xff} }
func zeroed(dev device.Device) device.Device { return filler{dev, 0} }

func (f filler) Alloc(bytes int64) (device.Buffer, error) {
	buffer, err := f.Device.Alloc(bytes)
	if err == nil {
		f.Write(buffer, 0, slices.Repeat([]byte{f.value}, int(bytes)))
	}
	return buffer, err
}

func TestFreePagesMayHoldNaN(t *testing.T) { eachDrafter(t, tryFreePagesOfNaN) }

func tryFreePagesOfNaN(t *testing.T, drafter string) {
	for _, cache := range []string{"auto", "fp8"} {
		o := tiny(t).drafting(drafter, 5)
		o.KVCacheDType, o.NumBlocks = cache, 40
		requests := append(mixed(4, 40), fewTokens(mixed(2, 40))...)
		got := generate(t, mustOpen(t, o, poison), requests...)
		newJudge(t, o).requireEqual(t, requests, got, generate(t, mustOpen(t, o, zeroed), requests...))
		requireAccepted(t, got...)
	}
}
