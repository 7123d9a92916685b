package engine

import (
	"math"
	"slices"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
	"hunch/kernels/cuda"
)

// slidingModel has a window that ends inside most of the tests' prompts.
func slidingModel(t *testing.T, name string, layers int) string {
	t.Helper()
	return modeltest.Write(t, name, modeltest.Options{Layers: layers, Config: object{"sliding_window": 11}})
}

func TestOutputOfSlidingLayersDoesNotDependOnSettings(t *testing.T) {
	if testing.Short() {
		t.Skip("starts no goroutine that other models do not")
	}
	for _, name := range []string{"gemma3", "gemma4-moe", "gpt-oss"} {
		t.Run(name, func(t *testing.T) {
			trySettings(t, Options{Model: slidingModel(t, name, 0)}, 9) // one for each proposer
		})
	}
}

// The oracle keeps every token of every layer, and makes one pass.
func TestSlidingLayersGiveBackTheirBlocks(t *testing.T) {
	o := Options{Model: slidingModel(t, "gpt-oss", 2), MaxNumBatchedTokens: 32, BlockSize: 16}
	// 240 tokens take 15 blocks of the full layer, and would take as many of the sliding one.
	o.MaxModelLen, o.NumBlocks = 240, 15+4
	request, plain, nearTie := greedy(randomPrompt(1, 215), 25), newOracle(t, o), newJudge(t, o).nearTie
	eagle := modeltest.WriteHead(t, "speculators", modeltest.Options{Config: object{
		"eagle_aux_hidden_state_layer_ids": []int{0, 1, 2},
	}})
	for _, o := range []Options{o, o.drafting("suffix", 5), o.drafting(eagle, 3)} {
		e := mustOpen(t, o, poison)
		for range 2 {
			got := generate(t, e, request)[0]
			for i, token := range got.Tokens {
				if gap := plain.shortfalls(request, got.Tokens[:i], token)[0]; gap > nearTie {
					t.Fatalf("with %+v, token %d is %v from the best", o.Speculation, i, gap)
				}
			}
		}
		// The blocks of the prompt's last window were the last to be left behind.
		if s := e.Stats(); s.PrefixHits != 208 || s.Preemptions > 0 {
			t.Errorf("with %+v, %d tokens were cached, and %d preempted", o.Speculation, s.PrefixHits, s.Preemptions)
		}
	}
}

func TestASlidingModelAsItsOwnDraftIsAlwaysRight(t *testing.T) {
	dir := slidingModel(t, "gemma4-awq", 0)
	e := mustOpen(t, Options{Model: dir}.drafting(dir, 4))
	generate(t, e, greedy(randomPrompt(0, 70), 60), greedy(randomPrompt(1, 3), 60))
	if s := e.Stats().Speculation; s.AcceptanceRate() < 0.9 || exact && s.RejectedDrafts > 0 {
		t.Errorf("%+v", s)
	}
}

func TestGemmaTakesAnEagleWithHeadsAsWideAsItsOwn(t *testing.T) {
	o, requests := Options{Model: slidingModel(t, "gemma4", 0)}, fewTokens(mixed(4, 30))
	head := modeltest.WriteHead(t, "original-narrow", modeltest.Options{Shape: object{"head_dim": 256}})
	got := generate(t, mustOpen(t, o.drafting(head, 3)), requests...)
	newJudge(t, o).requireEqual(t, requests, got, generate(t, mustOpen(t, o), requests...))
	requireAccepted(t, got...)
}

func TestRanksKeepTheOutputOfSlidingLayers(t *testing.T) {
	for _, name := range []string{"gemma4-moe", "gpt-oss"} {
		t.Run(name, func(t *testing.T) {
			o := Options{Model: slidingModel(t, name, 0), MaxNumBatchedTokens: 48}
			requests := append(mixed(4, 40), greedy(randomPrompt(9, 130), 10))
			want := generate(t, mustOpen(t, o), requests...)
			e := must(openDivided(t.Context(), t, o.drafting(slidingModel(t, name, 2), 3), 2, nil))(t)
			got := generate(t, e, requests...)

			j := newJudge(t, o)
			j.nearTie = max(j.nearTie, 0.01) // ranks change the order of sums
			j.requireEqual(t, requests, got, want)
			requireAccepted(t, got...)
		})
	}
}

func TestEvaluateGoesRoundTheSlidingBlocks(t *testing.T) {
	o := Options{Model: slidingModel(t, "gemma4-awq", 0), Device: modeltest.DeviceName(), MaxNumBatchedTokens: 8}
	text := strings.Repeat("THE QUICK BROWN FOX ", 4)
	got := must(Evaluate(t.Context(), o, Evaluation{Text: text}))(t)
	want := newOracle(t, o).perplexity(text)
	if off := math.Abs(got.Perplexity/want - 1); !(off < 2e-3) || exact && off > 1e-5 {
		t.Errorf("%+v, want a perplexity of %v", got, want)
	}
}

func TestThePlanSaysWhatSlidingLayersSave(t *testing.T) {
	const tokens = 32000
	o := Options{Model: "../testdata/shapes/gemma-4-31b", MaxModelLen: tokens}
	plan := must(planOn(t.Context(), o, PlanOptions{}, only(cuda.Absent(80<<30, false))))(t)
	// A token has 2 × 4 × 512 numbers in each of 10 layers, and 2 × 16 × 256 in each of 50 that see 1,024.
	const full, sliding = 10 * 8192, 50 * 16384
	shares := []float64{
		float64(plan.SequenceCache) / (tokens*full + 1024*sliding),
		float64(plan.SequenceCache+plan.SlidingSaves) / (tokens * (full + sliding)),
	}
	if slices.Min(shares) < 1 || slices.Max(shares) > 1.01 || plan.FullSequences < 2 {
		t.Errorf("%+v has %v of the least sizes", plan, shares)
	}
}

func TestMXFP4IsNotQuantisedAgain(t *testing.T) {
	dir := slidingModel(t, "gpt-oss", 1)
	for flag, o := range map[string]Options{
		"--quantization": {Model: dir, Quantization: "fp8"}, "--activation-dtype": {Model: dir, ActivationDType: "fp8"},
	} {
		_, err := tryOpen(t, o)
		requireError(t, err, flag, "MXFP4")
	}
}
