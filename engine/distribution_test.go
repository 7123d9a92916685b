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
func nucleus(logits []float64) map[int32]float64 {
	const logitMargin, massMargin = 0.05, 0.005
	ids := make([]int32, len(logits))
	for id := range ids {
		ids[id] = int32(id)
	}
	slices.SortFunc(ids, func(a, b int32) int { return cmp.Compare(logits[b], logits[a]) })
	weight := func(id int32) float64 { return math.Exp((logits[id] - logits[ids[0]]) / sampledTemperature) }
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
func outcomes(reference *oracle, r Request, prefix []int32, count float64, expected map[string]float64) {
	var next map[int32]float64
	if len(prefix) < sampledTokens && count > 40 {
		var logits []float64
		for id, logit := range reference.after(slices.Concat(r.Prompt, prefix)) {
			logits = append(logits, adjusted(r, prefix, int32(id), float64(logit)))
		}
		next = nucleus(logits)
	}
	if next == nil {
		expected[fmt.Sprint(prefix)] = count
	}
	for id, p := range next {
		outcomes(reference, r, append(slices.Clone(prefix), id), count*p, expected)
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

const samples, manyOutputs = 3000, 150

// sampling is a request with the expected count of each of its outputs.
type sampling struct {
	Request
	expected map[string]float64
}

// newSampling finds a prompt of some length after which a request has so many outputs.
func newSampling(t *testing.T, o Options, r Request, length, outputs int) sampling {
	r.MaxTokens, r.IgnoreEOS = sampledTokens, true
	r.Temperature, r.TopK, r.TopP = new(sampledTemperature), new(sampledTopK), new(sampledTopP)
	s, reference := sampling{r, map[string]float64{}}, newOracle(t, o)
	for seed := 0; len(s.expected) < outputs; seed++ {
		if seed == 100 {
			t.Fatal("no prompt has enough outputs that can be told apart")
		}
		clear(s.expected)
		s.Prompt = randomPrompt(seed, length)
		outcomes(reference, s.Request, nil, samples, s.expected)
	}
	return s
}

// deviation sends the request many times, in waves, and says how far the outputs are from what is expected.
func (s sampling) deviation(t *testing.T, e *Engine, seeded bool, send sender) float64 {
	likely := generate(t, e, greedy(s.Prompt, sampledTokens))[0].Tokens
	requests := each(samples, func(i int) Request {
		r := s.Request
		if seeded {
			r.Seed = new(int64(i))
		}
		if i%2 == 0 {
			r.Prediction = likely
		}
		return r
	})
	var outputs []Delta
	for wave := range slices.Chunk(requests, 40) {
		outputs = append(outputs, send(t, e, wave...)...)
	}
	drafts, z := e.Stats().Speculation, deviation(outputs, s.expected)
	if drafts.AcceptedPerPosition[1] < samples/20 || drafts.RejectedDrafts < samples/10 {
		t.Errorf("too few drafts were accepted or rejected to tell: %+v", drafts)
	}
	t.Logf("%.2f standard deviations over %d outputs; acceptance %.2f", z, len(s.expected), drafts.AcceptanceRate())
	return z
}

func (s sampling) require(t *testing.T, e *Engine, seeded bool, send sender) {
	if s.deviation(t, e, seeded, send) > deviationLimit {
		t.Error("the samples do not fit the target's distribution")
	}
}

func poorlyDrafted(t *testing.T) Options {
	o := Options{Model: modeltest.Write(t, "llama", modeltest.Options{Layers: 2}), MaxNumSeqs: 64}
	return o.drafting(modeltest.WriteDraft(t, "llama", modeltest.Options{Layers: 2}), 2)
}

func TestSampledOutputHasTheTargetsDistribution(t *testing.T) {
	o := poorlyDrafted(t)
	s := newSampling(t, o, Request{}, 2, manyOutputs)
	for name, seeded := range map[string]bool{"rejection": false, "matching": true} {
		t.Run(name, func(t *testing.T) { s.require(t, mustOpen(t, o), seeded, generate) })
	}
	t.Run("governed", func(t *testing.T) {
		e := mustOpen(t, o.adaptively(2), priced(cheapDraft))
		s.require(t, e, false, generate)
		if s := e.Stats().Speculation; slices.Min(s.Lengths) < samples/10 || s.Prediction.AcceptedTokens == 0 {
			t.Errorf("the governor's choices hardly varied: %+v", s)
		}
	})
	t.Run("a wrong verifier fails", func(t *testing.T) {
		e := mustOpen(t, o, func(dev device.Device) device.Device { return redrawing{dev} })
		if z := s.deviation(t, e, false, generate); z <= deviationLimit || math.IsInf(z, 1) {
			t.Error("the test does not see that the frequencies are wrong")
		}
	})
}

// With few tokens allowed, outputs repeat them, and so penalties shape every draw.
func TestPenalisedOutputKeepsItsDistributionThroughPreemption(t *testing.T) {
	o := poorlyDrafted(t)
	r := penalised(Request{AllowedTokens: spell("abcdefgh"), LogitBias: map[int32]float64{'a': 1}})
	// The output crosses into a second block. Its first has room for drafts, and the pool for few second ones.
	s := newSampling(t, o, r, 14, manyOutputs)
	o.BlockSize, o.NumBlocks = 16, 12
	e := mustOpen(t, o)
	s.require(t, e, false, func(t testing.TB, e *Engine, wave ...Request) []Delta {
		// Requests of one token, sent among them, make the engine expect no more of these.
		brief := openEnded(slices.Repeat([]Request{greedy([]int32{0}, 1)}, 4*len(wave)))
		return generate(t, e, slices.Concat(brief, openEnded(wave))...)[len(brief):]
	})
	if preemptions := e.Stats().Preemptions; preemptions < samples/20 {
		t.Errorf("%d preemptions are too few to tell", preemptions)
	}
	t.Logf("%d preemptions", e.Stats().Preemptions)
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
