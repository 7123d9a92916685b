package engine

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"hunch/internal/model/modeltest"
	"hunch/sampler"
)

func TestOverridesGiveWhatAnEditedCheckpointDoes(t *testing.T) {
	const original = 2048
	yarn := map[string]any{"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": original}
	shape := map[string]any{"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64, "rope_scaling": nil}
	plain := Options{Model: modeltest.Write(t, "llama", modeltest.Options{Shape: shape})}
	edited := Options{Model: modeltest.Write(t, "llama",
		modeltest.Options{Shape: shape, Config: map[string]any{"rope_scaling": yarn}})}
	overridden := plain
	overridden.ConfigOverrides = fmt.Appendf(nil,
		`{"rope_parameters": {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": %d}}`, original)

	request := greedy(randomPrompt(0, 40), 1)
	request.PromptLogprobs = new(0)
	for ranks := 1; ranks <= 2; ranks++ {
		scores := func(o Options) []Logprobs {
			return generate(t, must(openDivided(t.Context(), t, o, ranks, nil))(t), request)[0].PromptLogprobs
		}
		want := scores(edited)
		if !reflect.DeepEqual(scores(overridden), want) || reflect.DeepEqual(scores(plain), want) {
			t.Errorf("on %d ranks the overrides do not give the edited checkpoint's log-probabilities", ranks)
		}
	}
	plan := must(PlanMemory(t.Context(), overridden, PlanOptions{GPUMemory: 8 << 30}))(t)
	if plan.MaxModelLen != 4*original {
		t.Errorf("the plan has a context of %d", plan.MaxModelLen)
	}
}

func TestOverridesThatChangeNothingAreLogged(t *testing.T) {
	for overrides, want := range map[string]bool{`{"rope_thetta": 7}`: true, `{"rope_theta": 7}`: false} {
		var log strings.Builder
		o := tiny(t)
		o.ConfigOverrides, o.Logger = []byte(overrides), zerolog.New(&log)
		must(readCheckpoints(t.Context(), o, false))(t)
		if strings.Contains(log.String(), "--hf-overrides has no effect") != want {
			t.Errorf("%s logs %q", overrides, log.String())
		}
	}
}

func TestSamplingDefaultsComeFromTheLastSourceThatHasThem(t *testing.T) {
	base, folder := tiny(t), t.TempDir()
	base.SkipTokenizerInit = true
	modeltest.WriteJSON(t, base.Model, "generation_config.json",
		map[string]any{"temperature": 0.6, "top_k": 20, "repetition_penalty": 1.5, "max_new_tokens": 12})
	modeltest.WriteJSON(t, folder, "generation_config.json", map[string]any{"top_p": 0.5, "max_new_tokens": 7})
	for _, c := range []struct {
		ignore            bool
		folder, overrides string
		sampling          sampler.Settings
		repetition        float64
		length, limit     int
	}{
		{false, "", `{"temperature": 0, "top_k": null}`, sampler.Settings{TopP: 1}, 1.5, 12, 0},
		{true, "", `{"min_p": 0.1}`, sampler.Settings{Temperature: 1, TopP: 1, MinP: 0.1}, 1, 0, 0},
		{true, "", `{"max_new_tokens": 3}`, sampler.Settings{Temperature: 1, TopP: 1}, 1, 3, 3},
		{false, folder, `{"top_k": 2}`, sampler.Settings{Temperature: 1, TopK: 2, TopP: 0.5}, 1, 7, 7},
	} {
		o := base
		o.IgnoreGenerationConfig, o.GenerationConfig, o.GenerationOverrides = c.ignore, c.folder, []byte(c.overrides)
		d := must(readCheckpoints(t.Context(), o, false))(t).defaults
		if d.sampling != c.sampling || d.repetition != c.repetition ||
			d.maxTokens != c.length || d.outputLimit != c.limit {
			t.Errorf("got %+v, want %+v", d, c)
		}
	}
}

func TestAChatsVariablesWinOverTheDefaults(t *testing.T) {
	o := tiny(t)
	o.ChatTemplate, o.ChatVariables = "{{ a }} {{ b | tojson }} {{ c }}", []byte(`{"a": 1.0, "b": {"z": 1, "y": 2}}`)
	e := mustOpen(t, o)
	for want, variables := range map[string]map[string]any{
		`1.0 {"z": 1, "y": 2} `:    nil,
		`False {"z": 1, "y": 2} x`: {"a": false, "b": json.RawMessage("null"), "c": "x"},
	} {
		chat := Chat{Messages: []Message{{Role: "user"}}, Variables: variables}
		if got := must(e.RenderChat(chat))(t); got != want {
			t.Errorf("%v gives %q, want %q", variables, got, want)
		}
	}
}

func TestAnOverriddenLengthBoundsEveryRequest(t *testing.T) {
	o := tiny(t)
	o.GenerationOverrides = []byte(`{"max_new_tokens": 5}`)
	prompt := randomPrompt(0, 5)
	for i, got := range generate(t, mustOpen(t, o), greedy(prompt, 0), greedy(prompt, 30), greedy(prompt, 2)) {
		if want := []int{5, 5, 2}[i]; len(got.Tokens) != want || got.Finish != FinishLength {
			t.Errorf("request %d gave %d tokens and ended for %q, want %d", i, len(got.Tokens), got.Finish, want)
		}
	}
}

func TestTheCacheKeepsToItsBytes(t *testing.T) {
	o := Options{Model: "../testdata/shapes/llama-3.3-70b-awq", CacheBytes: 1 << 30}
	plan := must(PlanMemory(t.Context(), o, PlanOptions{GPUMemory: 80 << 30}))(t)
	left, block := o.CacheBytes-plan.Cache, plan.Cache/int64(plan.NumBlocks)
	if left < 0 || left >= block || plan.MaxModelLen != plan.CacheTokens {
		t.Errorf("the plan is %+v", plan)
	}
}

func TestATokenizerAndADraftHaveRevisionsOfTheirOwn(t *testing.T) {
	t.Setenv("HF_HUB_OFFLINE", "1")
	commit, o := strings.Repeat("a", 40), tiny(t)
	o.DownloadDir = t.TempDir()
	// The cache holds that commit, and no main.
	snapshot := filepath.Join(o.DownloadDir, "models--a--b", "snapshots", commit)
	if err := os.CopyFS(snapshot, os.DirFS(o.Model)); err != nil {
		t.Fatal(err)
	}
	o.Tokenizer, o.Speculation.Model = "a/b", "a/b"
	_, err := readCheckpoints(t.Context(), o, true)
	requireError(t, err, "--tokenizer a/b")
	o.TokenizerRevision = commit
	_, err = readCheckpoints(t.Context(), o, true)
	requireError(t, err, "--speculative-model a/b")
	o.Speculation.Revision = commit
	must(readCheckpoints(t.Context(), o, true))(t)
}
