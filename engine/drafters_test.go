package engine

import (
	"cmp"
	"slices"
	"testing"

	"hunch/engine/internal/governor"
	"hunch/internal/model/modeltest"
)

// eachDrafter runs a test with every kind of drafter for the tiny model.
func eachDrafter(t *testing.T, test func(t *testing.T, drafter string)) {
	for name, drafter := range map[string]string{
		"draft model": tinyDraft(t),
		"PARD":        tinyPard(t),
		"speculator":  modeltest.WriteSpeculator(t, false, modeltest.Options{}),
		"EAGLE-3":     tinyEagle(t),
		"DFlash":      tinyFlash(t, "dflash", nil),
		"DSpark":      tinyFlash(t, "dspark-speculators", nil),
	} {
		t.Run(name, func(t *testing.T) { test(t, drafter) })
	}
}

// No head knows the scripted models' cycles, so here the outputs are random, and are compared with undrafted ones.
func TestEveryDrafterEndsOutputsAsWithoutIt(t *testing.T) {
	o := tiny(t)
	o.MaxModelLen, o.Deterministic = 64, true
	plain, j := mustOpen(t, o), newJudge(t, o)
	open := fewTokens([]Request{seeded(randomPrompt(0, 9), 24, 1)})[0]
	open.Temperature, open.Logprobs = new(3.0), new(1)
	text := generate(t, plain, open)[0].Text

	var requests []Request
	for i := range 12 {
		counted, stopped, ended, long := open, open, open, open
		counted.MaxTokens, stopped.Stop = i+1, []string{text[i:][:5]}
		ended.StopTokens, ended.MinTokens = []int32{42}, i
		long.Prompt, long.MaxTokens = randomPrompt(i, o.MaxModelLen-1-i), 0
		requests = append(requests, counted, stopped, ended, long)
	}
	want := generate(t, plain, requests...)
	eachDrafter(t, func(t *testing.T, drafter string) {
		for _, length := range draftLengths() {
			got := generate(t, mustOpen(t, o.drafting(drafter, length)), requests...)
			j.requireEqual(t, requests, got, want)
			requireAccepted(t, got...)
			for i := range got {
				if a, b := got[i].Usage, want[i].Usage; a.CompletionTokens != b.CompletionTokens {
					t.Errorf("with %d drafts request %d has the usage %+v, and without them %+v", length, i, a, b)
				}
			}
		}
	})
}

// halving is a policy that drafts the full length, and has the better rated half of all tokens verified.
type halving struct {
	governor.Fixed
	// moved counts the drafts that it has given another length.
	moved int
}

func (h *halving) Choose(step governor.Step) ([]governor.Choice, int) {
	choices, rows := h.Fixed.Choose(step)
	for i, c := range choices {
		choices[i].Length, choices[i].Spare, choices[i].Rated = c.Length-c.Length/2, c.Length/2, true
	}
	return choices, rows
}

func (h *halving) Trim(drafts []governor.Draft) {
	before, rows := slices.Clone(drafts), 0
	for i := range drafts {
		rows, drafts[i].Length = rows+drafts[i].Length, 0
	}
	next := func(d governor.Draft) float64 { return append(slices.Clip(d.Ratings), -1)[d.Length] }
	for range rows {
		best := slices.MaxFunc(drafts, func(a, b governor.Draft) int { return cmp.Compare(next(a), next(b)) })
		drafts[slices.IndexFunc(drafts, func(d governor.Draft) bool { return d.History == best.History })].Length++
	}
	for i := range drafts {
		if drafts[i].Length != before[i].Length {
			h.moved++
		}
	}
}

func openHalving(t *testing.T, o Options, drafter string, length int) *Engine {
	o = o.drafting(drafter, 0).adaptively(length)
	o.Device, o.Seed, o.Speculation.NoLookup = modeltest.DeviceName(), new(int64(1)), true
	r, policy := newRig(t, o, wrapped(priced(cheapDraft))), new(halving)
	r.loop.speculation.policy = policy
	r.owner <- r.loop.run
	t.Cleanup(func() {
		r.mailbox.shut(ErrClosed)
		if r.do(t, func() error { return nil }); policy.moved < 10 {
			t.Errorf("ratings changed the length of only %d drafts", policy.moved)
		}
	})
	return r.Engine
}

func TestTrimmedDraftsKeepTheOutput(t *testing.T) {
	o, requests := tiny(t), withEveryOption()
	o.MaxNumSeqs, o.Deterministic = 16, true
	want := generate(t, mustOpen(t, o), undrafted(requests)...)
	eachDrafter(t, func(t *testing.T, drafter string) {
		got := generate(t, openHalving(t, o, drafter, 6), requests...)
		newJudge(t, o).requireEqual(t, requests, got, want)
		requireAccepted(t, got...)
	})
	t.Run("the draft's cache stays right", func(t *testing.T) {
		e := openHalving(t, o, o.Model, 6)
		if generate(t, e, mixed(8, 40)...); e.Stats().Speculation.AcceptanceRate() != 1 {
			t.Errorf("the target as its own draft: %+v", e.Stats().Speculation)
		}
	})
}

func TestTrimmedDraftsKeepTheDistribution(t *testing.T) {
	o := poorlyDrafted(t)
	newSampling(t, o, Request{}, 2, manyOutputs).require(t, openHalving(t, o, o.Speculation.Model, 2), false, generate)
}
