package engine

import (
	"context"
	"errors"
	"math"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// apart returns the requests that ask for the same as n choices of one.
func apart(r Request, n int) []Request {
	return each(n, func(i int) Request { r.Choice = i; return r })
}

func choicesOf(t testing.TB, e *Engine, r Request, n int) *job {
	return must(e.newJob(r, [][]int32{r.Prompt}, n))(t)
}

func TestChoicesShareTheirPrompt(t *testing.T) {
	o, r := tiny(t), penalised(seeded(randomPrompt(0, 6*16+1), 15, 7))
	r.PromptLogprobs = new(2)
	o.BlockSize, o.NoPrefixCaching = 16, true
	want := generate(t, mustOpen(t, o), apart(r, 8)...)
	// Apart, they would need 56 blocks.
	o.NumBlocks = 6 + 8
	for _, o.NoPrefixCaching = range []bool{false, true} {
		var w watcher
		e := mustOpen(t, o, w.wrap)
		rows, together := 0, 0
		w.see = func(b device.Batch, _ bool) { rows, together = rows+b.LiveRows(), max(together, len(b.Sequences)) }
		got := run(t, e, choicesOf(t, e, r, 8))
		newJudge(t, o).requireEqual(t, apart(r, 8), got, want)
		cached := map[bool]int{false: 7 * 6 * 16}[o.NoPrefixCaching]
		if rows != 6*16+8*15 || together != 8 || total(got).CachedTokens != cached || e.Stats().Preemptions > 0 {
			t.Errorf("%d rows, %d sequences at once: %+v", rows, together, e.Stats())
		}
		if &got[0].PromptLogprobs[0].Top[0] != &got[7].PromptLogprobs[0].Top[0] {
			t.Error("each choice has its own log-probabilities of the prompt")
		}
	}
}

func TestChoicesKeepTheirOutputsWhenTheyGiveWay(t *testing.T) {
	o, r := tiny(t), seeded(randomPrompt(0, 20), 40, 7)
	o.Speculation.LookupMin = 1
	requests := append(apart(r, 9), mixed(2, 10)...)
	want, j := generate(t, mustOpen(t, o), requests...), newJudge(t, o)
	o.MaxNumSeqs = 4
	for _, proposer := range []string{"ngram", tinyDraft(t), modeltest.WriteSpeculator(t, false, modeltest.Options{})} {
		// The others arrive once the choices have all the places.
		var e *Engine
		var latecomers []*Stream
		steps, waited := 0, 0
		o.OnStep = func(StepReport) {
			if steps++; steps == 3 {
				for _, r := range requests[9:] {
					latecomers = append(latecomers, submit(t.Context(), t, e, r))
				}
			} else if steps > 3 && latecomers[1].Scheduled().IsZero() {
				waited++
			}
		}
		e = mustOpen(t, o.drafting(proposer, 3))
		var got []Delta
		for _, stream := range must(e.GenerateChoices(t.Context(), r, [][]int32{r.Prompt}, 9))(t) {
			got = append(got, join(t, stream))
		}
		j.requireEqual(t, requests, append(got, join(t, latecomers[0]), join(t, latecomers[1])), want)
		if s := e.Stats(); waited > 0 || s.Preemptions > 0 {
			t.Errorf("a request waited for %d steps: %+v", waited, s)
		}
	}
}

func TestAWaitingRequestHoldsOnlyItsPrompt(t *testing.T) {
	e, steps := openGated(t, Options{Model: cycles(t, modeltest.Options{}), MaxNumSeqs: 1}.drafting("ngram", 3))
	ctx, cancel := context.WithCancel(t.Context())
	running, waiting := choicesOf(t, e, recite(phrase, 50), 1), choicesOf(t, e, penalised(recite(phrase, 50)), 3)
	if err := e.mailbox.submit(ctx, running, waiting); err != nil {
		t.Fatal(err)
	}
	steps.allow(2)
	steps.hold()
	if c := waiting.choices[0]; c.output != nil || c.prompt.index != nil || c.prompt.sampling != nil ||
		running.choices[0].prompt.index == nil || e.Stats().Waiting != 3 {
		t.Errorf("%+v waits with %+v: %+v", c, c.prompt, e.Stats())
	}
	cancel()
	awaitCancellation(e, 2)
	steps.open()
	for _, stream := range waiting.streams() {
		if got, err := stream.Collect(); !errors.Is(err, context.Canceled) || len(got.Tokens) > 0 {
			t.Errorf("a cancelled choice gave %+v and %v", got, err)
		}
	}
}

func TestOneBadPromptRefusesAllChoices(t *testing.T) {
	e := mustOpen(t, Options{Model: cycles(t, modeltest.Options{}), Device: "cpu"})
	good := spell(phrase)
	for _, c := range []struct {
		prompts [][]int32
		n       int
		field   string
	}{
		{nil, 1, "prompt"}, {[][]int32{good, {}}, 1, "prompt"}, {[][]int32{good, {-1}}, 2, "prompt"},
		{[][]int32{good}, 0, "n"}, {[][]int32{good, good}, math.MaxInt/2 + 1, "n"},
	} {
		_, err := e.GenerateChoices(t.Context(), Request{}, c.prompts, c.n)
		requireField(t, err, c.field)
	}
	if s := e.Stats(); s.Running+s.Waiting > 0 || s.Steps > 0 {
		t.Errorf("something was queued: %+v", s)
	}
}
