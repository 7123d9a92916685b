package engine

import (
	"math"
	"runtime"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
	"hunch/internal/tokens"
)

// Other rows and drafts change which rows an expert takes together, and must not change what each gets from it.
func TestOutputOfExpertsDoesNotDependOnSettings(t *testing.T) {
	if testing.Short() {
		t.Skip("starts no goroutine that a dense model does not")
	}
	for name, activations := range map[string]string{"qwen3-moe": "auto", "mixtral-fp8-channels": "fp8"} {
		t.Run(name, func(t *testing.T) {
			o := Options{Model: modeltest.Write(t, name, modeltest.Options{}), ActivationDType: activations}
			o.Deterministic = activations == "fp8" // or a GPU would round only large batches
			trySettings(t, o, 9)                   // one for each proposer
		})
	}
}

func TestRanksKeepTheOutputOfExperts(t *testing.T) {
	o := Options{Model: modeltest.Write(t, "granite-moe", modeltest.Options{}), MaxNumBatchedTokens: 48}
	requests := mixed(4, 20)
	want := generate(t, mustOpen(t, o), requests...)
	divided := o.drafting(modeltest.WriteDraft(t, "granite-moe", modeltest.Options{}), 3)
	got := generate(t, must(openDivided(t.Context(), t, divided, 2, nil))(t), requests...)

	j := newJudge(t, o)
	j.nearTie = max(j.nearTie, 0.01) // ranks change the order of sums
	j.requireEqual(t, requests, got, want)
	requireAccepted(t, got...)
}

func TestThePlanForExpertsIsWhatTheStartTakes(t *testing.T) {
	// Beside so small a cache, the experts are most of the memory. A GPU's plan also has room for the driver's graphs.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // each thread has scratch of its own
	o := Options{Device: "cpu", LoadFormat: "dummy", NumBlocks: 8}
	o.MaxNumSeqs, o.MaxNumBatchedTokens = 2, 16
	o.Model = modeltest.Write(t, "qwen3-moe", modeltest.Options{Config: object{"num_experts": 256}})
	for _, o.Quantization = range []string{"", "fp8"} {
		plan, meter := must(PlanMemory(t.Context(), o, PlanOptions{}))(t), &meteredDevice{}
		mustOpen(t, o, func(dev device.Device) device.Device { meter.Device = dev; return meter })
		planned := plan.Weights + plan.Working + plan.Cache
		if math.Abs(float64(meter.bytes)/float64(planned)-1) > 0.01 || plan.Weights < planned/2 {
			t.Errorf("planned %+v, and allocated %d bytes", plan, meter.bytes)
		}
	}
}

// routing is a card with Qwen3-30B-A3B's times on an H100, and a cheap head. Rows with one token choose the same
// experts.
type routing struct {
	*card
	slots []int32
	// varied is the most different tokens that a pass has had.
	varied int
}

var wokenExperts = speed{pass: []point{
	{1, 1.7}, {2, 3.1}, {4, 5.1}, {8, 7.9}, {16, 12.4}, {32, 16.9}, {64, 19.5}, {2048, 20},
}}

func (r *routing) Write(to device.Buffer, _ int64, ids []byte) {
	if to.Bytes() == int64(4*len(r.slots)) {
		copy(device.Bytes(r.slots), ids)
	}
}

func (r *routing) Sample(op device.Sample) {
	for _, draw := range op.Draws {
		r.slots[draw.Slot] = r.random.Int32N(neverDrawn)
	}
}

func (r *routing) SetBatch(b device.Batch) {
	if r.card.SetBatch(b); b.Cache.Layers != targetLayers {
		return
	}
	distinct := map[int32]bool{}
	for _, s := range b.Sequences {
		for _, id := range r.slots[s.Slot:][:s.Count] {
			distinct[id] = true
		}
	}
	r.varied = max(r.varied, len(distinct))
	r.spend(wokenExperts.at(float64(len(distinct))))
}

func simulateExperts(t *testing.T) *rig {
	o := shapes(t)
	o.MaxNumBatchedTokens = 2000
	o.BlockSize, o.NumBlocks, o.Speculation.SyntheticAcceptance = 32, 4200, new(0.0)
	s := speeds{target: speed{[]point{{1, 1.1}, {2048, 16}}, 0.2, 20, 3}, jitter: 0.01}
	s.draft = speed{[]point{{1, 0.1}, {64, 0.15}, {2048, 2}}, 0.05, 1, 0.1}
	dev := &routing{card: newCard(s, 1<<37), slots: make([]int32, tokens.SlotsFor(o.MaxNumBatchedTokens))}
	r := newRig(t, o, only(dev))
	if dev.varied < 64 {
		t.Fatalf("start-up timed passes with at most %d different tokens, which leave most experts asleep", dev.varied)
	}
	return r
}

// A drafted row wakes more experts, until all are awake anyway: the reverse of a dense model. Each load meets a
// governor that knows only what start-up has measured.
func TestDraftsForExpertsPayInCrowds(t *testing.T) {
	for _, c := range []struct {
		load
		least float64
	}{
		{load{in: 128, out: 512, atOnce: 1, requests: 4, acceptance: 0.4}, 0.98},
		{load{in: 128, out: 512, atOnce: 4, requests: 8, acceptance: 0.4}, 0.98},
		{load{in: 128, out: 512, atOnce: 32, requests: 32, acceptance: 0.4}, 1.2},
		{load{in: 128, out: 512, atOnce: 1, requests: 4, acceptance: 0.72}, 1.05},
		{load{in: 128, out: 512, atOnce: 32, requests: 32, acceptance: 0.72}, 2},
		{load{in: 1024, out: 128, atOnce: 100, requests: 100, acceptance: 0.72}, 0.98},
	} {
		other := simulateExperts(t)
		got := simulateExperts(t).run(t, c.load, adaptive)
		plain, fixed := other.run(t, c.load, off), other.run(t, c.load, 3)
		gain := got.speed / plain.speed
		t.Logf("%v: %.3f× off, with a length of %.2f; three drafts give %.3f×",
			c.load, gain, got.length, fixed.speed/plain.speed)
		if gain < c.least {
			t.Error("that is too slow")
		}
	}
}
