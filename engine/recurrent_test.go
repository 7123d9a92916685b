package engine

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
	"hunch/kernels/cuda"
)

func recurrentModel(t *testing.T, name string, opts modeltest.Options) Options {
	t.Helper()
	return Options{Model: modeltest.Write(t, name, opts), Deterministic: true, CacheBytes: 12 << 20}
}

// llamaWide suits the tiny heads and speculators.
var llamaWide = modeltest.Options{Shape: object{"hidden_size": 128}}

func tinyRecurrent(t *testing.T) Options { return recurrentModel(t, "qwen3_5", modeltest.Options{}) }

func TestOutputOfRecurrentLayersDoesNotDependOnSettings(t *testing.T) {
	if testing.Short() {
		t.Skip("starts no goroutine that other models do not")
	}
	for name, cases := range map[string]int{"qwen3_5": 27, "qwen3-next": 9} {
		t.Run(name, func(t *testing.T) { trySettings(t, recurrentModel(t, name, llamaWide), cases) })
	}
}

// A prediction that is wrong in one place is rejected there. The oracle has no pending rows, and makes one pass.
func TestADraftMayBeRejectedAtEveryPosition(t *testing.T) {
	o, r := tinyRecurrent(t), greedy(randomPrompt(0, 21), 24)
	r.Logprobs = new(1)
	want, plain := generate(t, mustOpen(t, o), r), newOracle(t, o)
	for i, token := range want[0].Tokens {
		if gap := plain.shortfalls(r, want[0].Tokens[:i], token)[0]; gap > nearTie(Options{}) {
			t.Fatalf("token %d is %v from the best", i, gap)
		}
	}
	for _, length := range draftLengths() {
		requests := each(length+1, func(wrong int) Request {
			own := r
			own.Prediction, own.Trace = slices.Clone(want[0].Tokens), true
			own.Prediction[1+wrong] ^= 1
			return own
		})
		got := generate(t, mustOpen(t, o.drafting("ngram", length), poison), requests...)
		newJudge(t, o).requireEqual(t, requests, got, slices.Repeat(want, len(requests)))
		for wrong, output := range got {
			if s := output.Steps[1]; s.Drafted != length || s.Accepted != wrong {
				t.Errorf("a draft of %d that is wrong after %d gave %+v", length, wrong, s)
			}
		}
	}
}

func TestEveryDrafterKeepsTheOutputOfRecurrentLayers(t *testing.T) {
	o, requests := recurrentModel(t, "qwen3_5", llamaWide), withEveryOption()
	o.MaxNumSeqs = 16
	want := generate(t, mustOpen(t, o), undrafted(requests)...)
	try := func(t *testing.T, drafter string) {
		for _, e := range []*Engine{mustOpen(t, o.drafting(drafter, 8), poison), openHalving(t, o, drafter, 6)} {
			got := generate(t, e, requests...)
			newJudge(t, o).requireEqual(t, requests, got, want)
			requireAccepted(t, got...)
		}
	}
	eachDrafter(t, try)
	t.Run("MTP", func(t *testing.T) { try(t, "mtp") })
}

func TestATokenThatIsReadAgainEntersTheStateOnce(t *testing.T) {
	tryALateGrammar(t, tinyRecurrent(t), "mtp")
}

func TestTheSecondTurnOfALongChatStartsFromASavedState(t *testing.T) {
	o := recurrentModel(t, "qwen3_5", modeltest.Options{Context: 8192})
	// A template ends a prompt with the opening of a thought, and leaves that out of the history.
	history, opening, question := randomPrompt(0, 7000), spell("<think>\n")[:4], randomPrompt(1, 40)
	first := greedy(slices.Concat(history, opening), 1000)
	e := mustOpen(t, o.drafting("mtp", 1))
	reply := generate(t, e, first)[0].Tokens
	turns := []Request{
		seeded(slices.Concat(first.Prompt, reply, question), 8, 1),
		seeded(slices.Concat(history, reply[700:], question), 8, 2),
	}
	turns[0].Logprobs, turns[1].Logprobs = new(1), new(1)
	got := oneByOne(t, e, turns...)
	for i, output := range got {
		u := output.Usage
		read := u.PromptTokens - u.CachedTokens
		if t.Logf("turn %d read %d of %d tokens", i, read, u.PromptTokens); 10*read > u.PromptTokens {
			t.Error("that is over a tenth")
		}
	}
	o.NoPrefixCaching = true
	newJudge(t, o).requireEqual(t, turns, got, generate(t, mustOpen(t, o), turns...))
}

func TestChoicesShareTheStateOfTheirPrompt(t *testing.T) {
	o, r := tinyRecurrent(t), seeded(randomPrompt(0, 6*16+9), 15, 7)
	o.BlockSize, o.MaxNumBatchedTokens, o.NoPrefixCaching = 16, 40, true
	want := generate(t, mustOpen(t, o), apart(r, 4)...)
	var w watcher
	e, rows := mustOpen(t, o, poison, w.wrap), 0
	w.see = func(b device.Batch, _ bool) { rows += b.LiveRows() }
	newJudge(t, o).requireEqual(t, apart(r, 4), run(t, e, choicesOf(t, e, r, 4)), want)
	if rows != 6*16+4*(9+14) {
		t.Errorf("the choices took %d rows", rows)
	}
}

func TestRanksKeepTheOutputOfRecurrentLayers(t *testing.T) {
	for name, shape := range map[string]object{
		"qwen3_5": {"tie_word_embeddings": true}, "qwen3-next-awq": {"moe_intermediate_size": 64},
	} {
		t.Run(name, func(t *testing.T) {
			o := recurrentModel(t, name, modeltest.Options{Shape: shape})
			o.MaxNumBatchedTokens = 48
			long := randomPrompt(9, 140)
			requests := fewTokens(append(mixed(4, 40), greedy(long[:130], 10), greedy(long, 9)))
			alone := mustOpen(t, o.drafting("mtp", 3))
			e := must(openDivided(t.Context(), t, o.drafting("mtp", 3), 2, nil))(t)
			want, got := generate(t, alone, requests...), generate(t, e, requests...)

			j := newJudge(t, o)
			j.nearTie = max(j.nearTie, 0.01) // ranks change the order of sums
			j.requireEqual(t, requests, got, want)
			a, b := total(got), total(want)
			if requireAccepted(t, got...); a.CachedTokens == 0 || 10*a.AcceptedTokens < 9*b.AcceptedTokens {
				t.Errorf("two ranks used %+v, and one %+v", a, b)
			}
		})
	}
}

func TestEvaluateCarriesTheStateThroughEachWindow(t *testing.T) {
	o := tinyRecurrent(t)
	o.Device, o.MaxNumBatchedTokens, o.MaxModelLen = modeltest.DeviceName(), 8, 40
	window := strings.Repeat("THE QUICK BROWN FOX ", 2)
	got := must(Evaluate(t.Context(), o, Evaluation{Text: window + window}))(t)
	want := newOracle(t, o).perplexity(window)
	if off := math.Abs(got.Perplexity/want - 1); !(off < 2e-3) || exact && off > 1e-5 {
		t.Errorf("%+v, want a perplexity of %v", got, want)
	}
}

func TestLongDraftsCostFewOfTheSequencesThatFit(t *testing.T) {
	for _, length := range []int{1152, 8192, 32768} {
		plan := func(s Speculation) Plan {
			o := Options{Model: "../testdata/shapes/qwen3.5-27b-fp8", MaxModelLen: length, Speculation: s}
			return must(planOn(t.Context(), o, PlanOptions{}, only(cuda.Absent(81559<<20, false))))(t)
		}
		off, on := plan(Speculation{}), plan(Speculation{Model: "mtp", Tokens: 8})
		// 48 layers have 48 matrices each, and three tokens of 80 heads. A token has 2 × 4 heads in 16 others.
		const state, token = 48 * (48*128*128 + 3*80*128) * 4, 16 * 2 * 4 * 256 * 2
		if share := float64(off.SequenceCache) / float64(state+length*token); share < 1 || share > 1.02 ||
			off.SequenceState < state || off.SequenceState > state*102/100 {
			t.Errorf("%+v has %v of the least size", off, share)
		}
		line := fmt.Sprintf("%d sequences of %d tokens, and with 8 drafts %d, or %d if all draft at once",
			off.FullSequences, length, on.FullSequences, on.FullDraftingSequences)
		if t.Log(line); 100*on.FullDraftingSequences <= 85*off.FullSequences {
			t.Error("that costs 15% or more")
		}
	}
}

func TestARecurrentModelCannotBeADraftModel(t *testing.T) {
	_, err := tryOpen(t, tiny(t).drafting(modeltest.Write(t, "qwen3_5", modeltest.Options{}), 3))
	requireError(t, err, "--speculative-model", "recurrent layers", "use mtp")
}
