package engine

import (
	"slices"
	"testing"

	"hunch/internal/device"
)

func TestASecondTurnReadsOnlyWhatIsNew(t *testing.T) {
	o := tiny(t)
	o.BlockSize, o.NoPrefixCaching = 16, true
	cold := mustOpen(t, o)
	o.NoPrefixCaching = false
	var w watcher
	e := mustOpen(t, o.drafting(o.Model, 4), w.wrap)

	first := greedy(randomPrompt(0, 70), 31)
	second := seeded(slices.Concat(first.Prompt, generate(t, e, first)[0].Tokens, randomPrompt(1, 9)), 40, 1)
	earliest := len(second.Prompt)
	w.see = func(b device.Batch, _ bool) { earliest = min(earliest, b.Sequences[0].Start) }
	got := generate(t, e, second)
	newJudge(t, o).requireEqual(t, []Request{second}, got, generate(t, cold, second))
	// The first turn's 101 tokens fill six blocks, in both models.
	if u := got[0].Usage; u.CachedTokens != 96 || earliest != 96 || 50*u.AcceptedTokens <= 49*u.DraftTokens && exact {
		t.Errorf("a model read from position %d: %+v", earliest, u)
	}

	salted := second
	salted.CacheSalt = "another tenant"
	for _, want := range []int{0, 96} {
		if u := generate(t, e, salted)[0].Usage; u.CachedTokens != want {
			t.Errorf("with a salt, %d tokens were cached, want %d", u.CachedTokens, want)
		}
	}
	if u, s := generate(t, cold, second)[0].Usage, cold.Stats(); u.CachedTokens > 0 || s.PrefixQueries > 0 {
		t.Errorf("without prefix caching: %+v and %+v", u, s)
	}
}

func TestTheLeastRecentlyUsedPrefixGoesFromItsEnd(t *testing.T) {
	o := tiny(t)
	o.Device, o.BlockSize, o.NumBlocks = "cpu", 16, 8
	e := mustOpen(t, o)
	// Each prompt leaves three full blocks, and needs a fourth while it runs.
	for i, c := range []struct{ prompt, cached int }{{0, 0}, {1, 0}, {0, 48}, {2, 0}, {0, 48}, {1, 16}} {
		if got := generate(t, e, greedy(randomPrompt(c.prompt, 49), 1))[0].Usage.CachedTokens; got != c.cached {
			t.Errorf("request %d found %d tokens, want %d", i, got, c.cached)
		}
	}
}

func TestAPromptThatIsAllCachedStillYields(t *testing.T) {
	o := tiny(t)
	o.BlockSize = 16
	e, r := mustOpen(t, o), greedy(randomPrompt(0, 32), 5)
	want := generate(t, e, r)
	got := generate(t, e, r)
	if newJudge(t, o).requireEqual(t, []Request{r}, got, want); got[0].Usage.CachedTokens != 16 {
		t.Errorf("%+v", got[0].Usage)
	}
}

func TestAResetForgetsPrefixesAlsoOfRunningRequests(t *testing.T) {
	o := tiny(t)
	o.BlockSize = 16
	r, steps := greedy(randomPrompt(0, 49), 8), 0
	var e *Engine
	o.OnStep = func(StepReport) {
		// The fourth request is half-way through its eight steps.
		if steps++; steps == 3*8+4 {
			e.ResetPrefixCache()
		}
	}
	e = mustOpen(t, o)
	judge, want := newJudge(t, o), generate(t, e, r)
	for i, cached := range []int{48, 0, 48, 0, 48} {
		if i == 1 {
			e.ResetPrefixCache()
		}
		got := generate(t, e, r)
		if judge.requireEqual(t, []Request{r}, got, want); got[0].Usage.CachedTokens != cached {
			t.Errorf("request %d found %d tokens, want %d", i+2, got[0].Usage.CachedTokens, cached)
		}
	}
}
