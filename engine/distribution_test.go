package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// The distribution test samples four tokens: one from the prefill, then two drafts and the token after them.
const (
	sampledTokens      = 4
	sampledTopK        = 6
	sampledTopP        = 0.9
	sampledTemperature = 2.0
	// A sound sampler's statistic passes this once in 300,000 runs.
	deviationLimit = 4.5
)

// nucleus returns the distribution of one draw, from the definitions. It is nil where rounding could move a token
// across the edge of a filter.
func nucleus(logits []float32) map[int32]float64 {
	const logitMargin, massMargin = 0.05, 0.005
	ids := make([]int32, len(logits))
	for id := range ids {
		ids[id] = int32(id)
	}
	slices.SortFunc(ids, func(a, b int32) int { return cmp.Compare(logits[b], logits[a]) })
	weight := func(id int32) float64 { return math.Exp(float64(logits[id]-logits[ids[0]]) / sampledTemperature) }
	topK := 0.0
	for _, id := range ids[:sampledTopK] {
		topK += weight(id)
	}
	kept, mass := 0, 0.0
	for ; mass < sampledTopP*topK; kept++ {
		if mass += weight(ids[kept]); math.Abs(mass/topK-sampledTopP) < massMargin {
			return nil
		}
	}
	if logits[ids[kept-1]]-logits[ids[kept]] < logitMargin {
		return nil
	}
	p := map[int32]float64{}
	for _, id := range ids[:kept] {
		p[id] = weight(id) / mass
	}
	return p
}

// outcomes adds the expected count of each output that begins with a prefix. It does not tell apart the continuations
// of a prefix that is rare, or whose next draw is in doubt.
func outcomes(reference *oracle, prompt, prefix []int32, count float64, expected map[string]float64) {
	var next map[int32]float64
	if len(prefix) < sampledTokens && count > 40 {
		next = nucleus(reference.after(slices.Concat(prompt, prefix)))
	}
	if next == nil {
		expected[fmt.Sprint(prefix)] = count
	}
	for id, p := range next {
		outcomes(reference, prompt, append(slices.Clone(prefix), id), count*p, expected)
	}
}

// deviation is Pearson's statistic in standard deviations, by the Wilson-Hilferty transform. An impossible output
// makes it infinite.
func deviation(outputs []Delta, expected map[string]float64) float64 {
	observed := map[string]float64{}
	for _, output := range outputs {
		length := len(output.Tokens)
		for ; expected[fmt.Sprint(output.Tokens[:length])] == 0; length-- {
			if length == 0 {
				return math.Inf(1)
			}
		}
		observed[fmt.Sprint(output.Tokens[:length])]++
	}
	statistic, freedom := 0.0, float64(len(expected)-1)
	for outcome, count := range expected {
		statistic += (observed[outcome] - count) * (observed[outcome] - count) / count
	}
	variance := 2 / (9 * freedom)
	return (math.Cbrt(statistic/freedom) - 1 + variance) / math.Sqrt(variance)
}

// redrawing is a wrong verifier: after a rejection it draws from the target's distribution, not from the residual.
// Every token that it gives is a possible one, so only their frequencies betray it.
type redrawing struct{ device.Device }

func (r redrawing) Sample(op device.Sample) {
	r.Device.Sample(op)
	tokens := make([]int32, op.Tokens.Bytes()/4)
	if len(op.Checks) == 0 || r.Read(device.Bytes(tokens), op.Tokens, 0) != nil {
		return
	}
	again := device.Sample{Logits: op.Logits, Tokens: op.Tokens}
	for _, check := range op.Checks {
		if tokens[check.Slot] != tokens[check.DraftSlot] {
			again.Draws = append(again.Draws, check.Draw)
		}
	}
	if len(again.Draws) > 0 {
		r.Device.Sample(again)
	}
}

func TestSampledOutputHasTheTargetsDistribution(t *testing.T) {
	const samples = 3000
	o := Options{Model: modeltest.Write(t, "llama", modeltest.Options{Layers: 2}), MaxNumSeqs: 64}
	poor := o.drafting(modeltest.WriteDraft(t, "llama", modeltest.Options{Layers: 2}), 2)
	var prompt []int32
	reference, expected := newOracle(t, o), map[string]float64{}
	for seed := 0; len(expected) < 150; seed++ {
		if seed == 100 {
			t.Fatal("no prompt has enough outputs that can be told apart")
		}
		clear(expected)
		prompt = randomPrompt(seed, 2)
		outcomes(reference, prompt, nil, samples, expected)
	}

	measure := func(t *testing.T, e *Engine, seeded bool) float64 {
		likely := generate(t, e, greedy(prompt, sampledTokens))[0].Tokens
		requests := each(samples, func(i int) Request {
			r := Request{
				Prompt: prompt, MaxTokens: sampledTokens, IgnoreEOS: true,
				Temperature: new(sampledTemperature), TopK: new(sampledTopK), TopP: new(sampledTopP),
			}
			if seeded {
				r.Seed = new(int64(i))
			}
			if i%2 == 0 {
				r.Prediction = likely
			}
			return r
		})
		// In waves, because the adaptive policy drafts nothing beside a prompt.
		var outputs []Delta
		for wave := range slices.Chunk(requests, 40) {
			outputs = append(outputs, generate(t, e, wave...)...)
		}
		s, z := e.Stats().Speculation, deviation(outputs, expected)
		if s.AcceptedPerPosition[1] < samples/20 || s.RejectedDrafts < samples/10 {
			t.Errorf("too few drafts were accepted or rejected to tell: %+v", s)
		}
		t.Logf("%.2f standard deviations over %d outputs; acceptance %.2f", z, len(expected), s.AcceptanceRate())
		return z
	}
	for name, seeded := range map[string]bool{"rejection": false, "matching": true} {
		t.Run(name, func(t *testing.T) {
			if measure(t, mustOpen(t, poor), seeded) > deviationLimit {
				t.Error("the samples do not fit the target's distribution")
			}
		})
	}
	t.Run("governed", func(t *testing.T) {
		e := mustOpen(t, poor.adaptively(2), priced(cheapDraft))
		if measure(t, e, false) > deviationLimit {
			t.Error("the samples do not fit the target's distribution")
		}
		if s := e.Stats().Speculation; slices.Min(s.Lengths) < samples/10 || s.Prediction.AcceptedTokens == 0 {
			t.Errorf("the governor's choices hardly varied: %+v", s)
		}
	})
	t.Run("a wrong verifier fails", func(t *testing.T) {
		e := mustOpen(t, poor, func(dev device.Device) device.Device { return redrawing{dev} })
		if z := measure(t, e, false); z <= deviationLimit || math.IsInf(z, 1) {
			t.Error("the test does not see that the frequencies are wrong")
		}
	})
}

func TestSettingsThatLeaveOneTokenAreGreedy(t *testing.T) {
	o := tiny(t)
	plain := greedy(randomPrompt(0, 9), 30)
	requests := slices.Repeat([]Request{plain}, 4)
	want := generate(t, mustOpen(t, o), requests...)
	narrow := slices.Clone(requests)
	narrow[0].Temperature, narrow[0].TopK = new(1.5), new(1)
	narrow[1].Temperature, narrow[1].TopP = new(1.5), new(1e-300)
	narrow[2].Temperature, narrow[2].MinP, narrow[2].TopK = new(1.5), new(1.0), new(math.MaxInt)
	narrow[3].Temperature = new(1e-30)
	got := generate(t, mustOpen(t, o.drafting(tinyDraft(t), 3)), narrow...)
	newJudge(t, o).requireEqual(t, requests, got, want)
	requireAccepted(t, got...)
}

func TestSeedZeroIsASeed(t *testing.T) {
	o := tiny(t)
	e := mustOpen(t, o.drafting(tinyDraft(t), 4))
	zero := seeded(randomPrompt(0, 9), 40, 0)
	unseeded, second := zero, zero
	unseeded.Seed, second.Choice = nil, 1
	crowd := generate(t, e, zero, unseeded, unseeded, second)
	newJudge(t, o).requireEqual(t, []Request{zero}, crowd, generate(t, e, zero))
	requireAccepted(t, crowd[0])
	for i, a := range crowd {
		for _, b := range crowd[:i] {
			if slices.Equal(a.Tokens, b.Tokens) {
				t.Errorf("request %d repeats an earlier one: %v", i, a.Tokens)
			}
		}
	}
}
