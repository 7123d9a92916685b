package engine

import (
	"fmt"
	"testing"

	"hunch/internal/model/modeltest"
)

// parallel makes a tiny draft model a PARD one, with the mask that scripts/drafter_reference.py has.
func parallel(opts modeltest.Options) modeltest.Options {
	opts.Config = object{"pard_token": 317}
	return opts
}

func tinyPard(t testing.TB) string {
	return modeltest.WriteDraft(t, "llama", parallel(modeltest.Options{}))
}

func TestAParallelDraftKeepsTheOutput(t *testing.T) {
	o, requests := tiny(t), withEveryOption()
	want, j := generate(t, mustOpen(t, o), undrafted(requests)...), newJudge(t, o)
	for _, c := range []struct {
		policy, quantization string
		rows                 int
	}{{"adaptive", "", 0}, {"fixed", "int4", 0}, {"fixed", "", 14}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			drafting := o.drafting(tinyPard(t), 8)
			s := &drafting.Speculation
			s.Policy, s.Quantization, s.NoLookup, drafting.MaxNumBatchedTokens = c.policy, c.quantization, true, c.rows
			e := mustOpen(t, drafting, priced(cheapDraft))
			j.requireEqual(t, requests, generate(t, e, requests...), want)
			if s := e.Stats().Speculation; s.AcceptedPerPosition[1] == 0 || s.RejectedDrafts == 0 {
				t.Errorf("want a mask's draft to be accepted, and some rejected: %+v", s)
			}
		})
	}
}

func TestAParallelDraftKeepsTheDistribution(t *testing.T) {
	o := Options{Model: tiny(t).Model, MaxNumSeqs: 64}
	s := newSampling(t, o, penalised(Request{AllowedTokens: spell("abcdefgh")}), 2, manyOutputs/2)
	s.require(t, mustOpen(t, o.drafting(tinyPard(t), 2)), false, generate)
}

func TestAParallelDraftTakesOnePassAndNoCatchingUp(t *testing.T) {
	var work census
	o := synthetic(t, 1)
	o.Speculation.Model = tinyPard(t)
	e := mustOpen(t, o, work.wrap)
	work.passes, work.samples, work.reads = 0, 0, 0
	generate(t, e, greedy(randomPrompt(0, 9), 1+10*6))
	// The prefill, then ten steps of the draft's pass and the target's.
	if work.passes != 1+10*2 || work.samples != 1+10*2 || work.reads != 1+10 {
		t.Errorf("%d passes, %d samples and %d reads", work.passes, work.samples, work.reads)
	}
	// Only the prompt is caught up on, less the two tokens that any step reads.
	if s := e.Stats().Speculation; s.AcceptedPerPosition[4] != 10 || s.CatchUpTokens != 9+1-2 {
		t.Errorf("the counters are %+v", s)
	}
}

func TestAParallelDraftThatCannotServeIsRefused(t *testing.T) {
	o := tiny(t)
	for want, config := range map[string]object{
		"pard_token is 320: it must be an id below the vocab_size of 320": {"pard_token": 320},
		"pard_token is -1":     {"pard_token": -1},
		"a field is not valid": {"pard_token": "mask"},
		"PARD-2":               {"pard_token": 3, "spd_type": "pard2"},
	} {
		_, err := tryOpen(t, o.drafting(modeltest.WriteDraft(t, "llama", modeltest.Options{Config: config}), 3))
		requireError(t, err, "--speculative-model", want)
	}
}

// On this card a pass of the draft costs a tenth of the target's, so drafts that take one are worth making longer.
func TestTheGovernorPricesParallelDraftsOnASimulatedCard(t *testing.T) {
	simulate := func() *rig {
		o := shapes(t)
		config := readJSON[object](t, o.Speculation.Model+"/config.json")
		config["pard_token"] = 1
		modeltest.WriteJSON(t, o.Speculation.Model, "config.json", config)
		o.BlockSize, o.NumBlocks, o.Speculation.SyntheticAcceptance = 32, 4200, new(0.0)
		return newRig(t, o, only(newCard(h100, 1<<37)))
	}
	governed, other := simulate(), simulate()
	for _, c := range cells[:8] {
		if testing.Short() && c.in*c.out*c.requests > 1e6 {
			continue
		}
		got, plain := governed.run(t, c.load, adaptive), other.run(t, c.load, off)
		best := plain.speed
		for _, m := range c.fixedModes() {
			best = max(best, other.run(t, c.load, 2*m-1).speed)
		}
		t.Logf("%-34v %.3f× off, %.3f× the best fixed, length %.2f",
			c.load, got.speed/plain.speed, got.speed/best, got.length)
		if got.speed < c.target*plain.speed || got.speed < 0.95*best || c.target > 1.5 && got.length < 7 {
			t.Errorf("%v is too slow, or its drafts too short", c.load)
		}
		requireNoStall(t, c.load, got, plain)
	}
}
