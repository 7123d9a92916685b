package engine

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
)

func requireError(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("the error is %v, which does not say %q", err, word)
		}
	}
}

func requireField(t testing.TB, err error, field string) {
	t.Helper()
	if refusal, ok := errors.AsType[*RequestError](err); !ok || refusal.Field != field {
		t.Errorf("the error is %#v, not a refusal of %s", err, field)
	}
	requireError(t, err, field)
}

func requireRefusal(t testing.TB, e *Engine, r Request, field string, words ...string) {
	t.Helper()
	_, err := e.Generate(t.Context(), r)
	requireField(t, err, field)
	requireError(t, err, words...)
}

func TestBadRequestsAreRefused(t *testing.T) {
	e := mustOpen(t, Options{Model: cycles(t, modeltest.Options{Padding: 32}), Device: "cpu", NumBlocks: 2})
	one := spell("1")
	for _, c := range []struct {
		request     Request
		field, says string
	}{
		{Request{}, "prompt", "empty"},
		{Request{Prompt: []int32{1, -1}}, "prompt", "prompt[1] is -1"},
		{Request{Prompt: []int32{modeltest.Vocabulary}}, "prompt", "from 0 to 319"},
		{Request{Prompt: make([]int32, 65)}, "prompt", "maximum context length is 64 tokens, and the prompt has 65"},
		{recite(phrase, 25), "max_tokens", "maximum context length is 64 tokens, and the request needs 65 (40 in"},
		{Request{Prompt: one, MaxTokens: math.MaxInt}, "max_tokens", "needs 9223372036854775808"},
		{Request{Prompt: one, MaxTokens: -1}, "max_tokens", "-1"},
		{Request{Prompt: one, StopTokens: []int32{math.MaxInt32}}, "stop_token_ids", "2147483647"},
		{Request{Prompt: one, Stop: []string{"a", ""}}, "stop", "stop[1]"},
		{Request{Prompt: one, Stop: []string{"\xc3"}}, "stop", "UTF-8"},
		{Request{Prompt: one, Temperature: new(-0.5)}, "temperature", "-0.5"},
		{Request{Prompt: one, Temperature: new(math.Inf(1))}, "temperature", "finite"},
		{Request{Prompt: one, SpeculativeTokens: new(-1)}, "num_speculative_tokens", "-1"},
		{Request{Prompt: one, Prediction: []int32{1, 320}}, "prediction", "prediction[1] is 320"},
		{Request{Prompt: one, Prediction: make([]int32, 65)}, "prediction", "has 65 tokens"},
		{Request{Prompt: one, MinTokens: 5, MaxTokens: 4}, "min_tokens", "max_tokens, 4"},
		{Request{Prompt: one, MinTokens: 1, AllowedTokens: spell("$$")}, "min_tokens", "only end tokens"},
		{Request{Prompt: one, AllowedTokens: []int32{}}, "allowed_token_ids", "empty"},
		{Request{Prompt: one, AllowedTokens: []int32{320}}, "allowed_token_ids", "320"},
		{Request{Prompt: one, LogitBias: map[int32]float64{-1: 1}}, "logit_bias", "-1"},
		{Request{Prompt: one, LogitBias: map[int32]float64{1: math.NaN()}}, "logit_bias", "NaN"},
		{Request{Prompt: one, RepetitionPenalty: new(0.0)}, "repetition_penalty", "above 0"},
		{Request{Prompt: one, PresencePenalty: 2.5}, "presence_penalty", "2.5"},
		{Request{Prompt: one, FrequencyPenalty: math.NaN()}, "frequency_penalty", "NaN"},
		{Request{Prompt: one, Logprobs: new(21)}, "logprobs", "0 to 20"},
		{Request{Prompt: one, PromptLogprobs: new(-1)}, "prompt_logprobs", "-1"},
		{Request{Prompt: one, TopK: new(-2)}, "top_k", "-2"},
		{Request{Prompt: one, TopP: new(0.0)}, "top_p", "above 0"},
		{Request{Prompt: one, TopP: new(math.NaN())}, "top_p", "NaN"},
		{Request{Prompt: one, MinP: new(1.5)}, "min_p", "1.5"},
	} {
		requireRefusal(t, e, c.request, c.field, c.says)
	}
	requireOutput(t, generate(t, e, recite(phrase, 24))[0], recital(phrase, 24), recital(phrase, 24), FinishLength)
}

func TestAbsentSettingsComeFromTheCheckpoint(t *testing.T) {
	o := tiny(t)
	modeltest.WriteJSON(t, o.Model, "generation_config.json",
		map[string]any{"temperature": 9, "top_k": 1, "max_new_tokens": 12})
	o.Device = "cpu"
	prompt := randomPrompt(0, 5)
	got := generate(t, mustOpen(t, o), greedy(prompt, 12),
		Request{Prompt: prompt, IgnoreEOS: true}, Request{Prompt: prompt, IgnoreEOS: true, TopK: new(0), MaxTokens: 30})
	if !slices.Equal(got[1].Tokens, got[0].Tokens) {
		t.Errorf("the defaults gave %v, and greedy %v", got[1].Tokens, got[0].Tokens)
	}
	if len(got[2].Tokens) != 30 || slices.Equal(got[2].Tokens[:12], got[0].Tokens) {
		t.Errorf("a request's own settings gave %v", got[2].Tokens)
	}
}

func TestChatsAreRenderedAndEncoded(t *testing.T) {
	o := tiny(t)
	o.Device = "cpu"
	e := mustOpen(t, o)
	turns := []Message{{Role: "user", Content: "é?"}}
	if got := must(e.RenderChat(Chat{Messages: turns}))(t); got != "<|start|>user\né?<|end|><|start|>assistant\n" {
		t.Errorf("the prompt is %q", got)
	}
	prompt := must(e.RenderChat(Chat{Messages: turns, OmitGenerationPrompt: true}))(t)
	ids := must(e.Encode(prompt, EncodeOptions{}))(t)
	const se = 256 + 6*8 // the tiny tokenizer's merge of "s" and "e"
	if want := slices.Concat([]int32{modeltest.StartID, 'u', se}, spell("r\né?$")); !slices.Equal(ids, want) {
		t.Errorf("%q is %v, want %v", prompt, ids, want)
	}
	if got := must(e.Decode(ids, DecodeOptions{}))(t); got != "user\né?" {
		t.Errorf("%v decodes to %q", ids, got)
	}
	if got := must(e.Decode(ids, DecodeOptions{KeepSpecialTokens: true}))(t); got != prompt {
		t.Errorf("%v decodes to %q", ids, got)
	}

	_, err := e.RenderChat(Chat{})
	requireField(t, err, "messages")
	_, err = e.RenderChat(Chat{Messages: turns, Variables: map[string]any{"depth": math.NaN()}})
	requireField(t, err, "chat_template_kwargs")
	_, err = e.Decode([]int32{-1}, DecodeOptions{})
	requireField(t, err, "tokens")
}

func TestWithoutATokenizerOnlyIDsGoInAndOut(t *testing.T) {
	e := mustOpen(t, Options{Model: cycles(t, modeltest.Options{}), Device: "cpu", SkipTokenizerInit: true})
	requireOutput(t, generate(t, e, recite(sentence, 20))[0], sentence, "", FinishStop)
	requireRefusal(t, e, Request{Prompt: spell("1"), Stop: []string{"2"}}, "stop", "--skip-tokenizer-init")
	_, err := e.Encode("1", EncodeOptions{})
	requireField(t, err, "prompt")
	_, err = e.Decode(spell("1"), DecodeOptions{})
	requireField(t, err, "tokens")
	_, err = e.RenderChat(Chat{Messages: []Message{{Role: "user"}}})
	requireField(t, err, "messages")
}
