package server_test

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"

	"hunch/internal/model/modeltest"
	"hunch/server"
)

// logprobs has the lists of both routes.
type logprobs struct {
	Tokens  []string
	Values  []*float64           `json:"token_logprobs"`
	Top     []map[string]float64 `json:"top_logprobs"`
	Offsets []int                `json:"text_offset"`
	Content []spelling
}

type spelling struct {
	Token   string
	Logprob float64
	Bytes   []int
	Top     []spelling `json:"top_logprobs"`
}

func (l *logprobs) add(more logprobs) {
	*l = logprobs{
		slices.Concat(l.Tokens, more.Tokens), slices.Concat(l.Values, more.Values), slices.Concat(l.Top, more.Top),
		slices.Concat(l.Offsets, more.Offsets), slices.Concat(l.Content, more.Content),
	}
}

// parrotOdds are the log-probabilities of the token that a parrot says, and of any other. One unit among 128 is left
// of the hidden state, so the final norm makes that token's logit 1 / sqrt(1/128 + epsilon), and the rest are 0.
func parrotOdds(pieces int) (said, other float64) {
	logit := 1 / math.Sqrt(1.0/128+1e-5)
	if modeltest.DeviceName() != "cpu" {
		// A GPU keeps the norm's output in half precision, whose values from 8 to 16 are 1/128 apart.
		logit = math.Round(128*logit) / 128
	}
	total := math.Log(math.Exp(logit) + float64(modeltest.Vocabulary+pieces-1))
	return logit - total, -total
}

func expectNear(t *testing.T, what string, got any, want float64) {
	t.Helper()
	if value, ok := got.(float64); !ok || !(math.Abs(value-want) < 1e-4) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestCompletionLogprobs(t *testing.T) {
	s := newSite(t, ownDraft(parrot(t, "Ж1", "Ж2", "Ж3"), 2), server.Options{})
	said, other := parrotOdds(3)
	request := fields{"prompt": "\nX\n", "temperature": 0, "echo": true, "logprobs": 1}

	choices, _ := s.choices(t, completions, request)
	got := choices[0].Logprobs
	expect(t, "tokens", got.Tokens, []string{"\n", "X", "\n", "Ж1", "Ж2", "Ж3", "<|end|>"})
	expect(t, "offsets", got.Offsets, []int{0, 1, 2, 3, 5, 7, 9})
	expect(t, "the first token has nothing", got.Values[0] == nil && got.Top[0] == nil, true)
	expectNear(t, "X in place of Ж1", *got.Values[1], other)
	expect(t, "X and its alternative", len(got.Top[1]), 2)
	expectNear(t, "the alternative", got.Top[1]["Ж1"], said)
	for i := 3; i < len(got.Tokens); i++ {
		expectNear(t, got.Tokens[i], *got.Values[i], said)
		expect(t, "the likeliest alone", got.Top[i], map[string]float64{got.Tokens[i]: *got.Values[i]})
	}

	// Evaluation harnesses score a text this way.
	choices, total := s.choices(t, completions, with(request, fields{"max_tokens": 0}))
	expect(t, "the prompt alone", []any{choices[0].Text, choices[0].Finish, choices[0].Logprobs.Values, total},
		[]any{"\nX\n", "length", got.Values[:3], usage{3, 0, 3}})
	choices, _ = s.choices(t, completions, with(request, fields{"echo": false, "logprobs": 0}))
	expect(t, "without the echo", choices[0].Logprobs.Offsets, []int{0, 2, 4, 6})
}

func TestPromptLogprobs(t *testing.T) {
	s := newSite(t, parrot(t, "Ж1"), server.Options{})
	said, other := parrotOdds(1)
	request := fields{"prompt": "\nX", "max_tokens": 1, "prompt_logprobs": 1, "echo": true, "logprobs": 3}
	got := s.post(t, completions, request).reply(t, http.StatusOK).Choices[0].PromptLogprobs
	expect(t, "sizes", []int{len(got), len(got[0]), len(got[1])}, []int{2, 0, 2})
	own, best := got[1]['X'], got[1][modeltest.Vocabulary]
	expectNear(t, "X", own["logprob"], other)
	expectNear(t, "Ж1", best["logprob"], said)
	expect(t, "the rest", []any{own["decoded_token"], own["rank"].(float64) > 1, best["decoded_token"], best["rank"]},
		[]any{"X", true, "Ж1", 1.0})

	chat := s.post(t, chats, fields{"messages": userSays("Q"), "max_tokens": 1, "prompt_logprobs": 0}).
		reply(t, http.StatusOK)
	expect(t, "a chat's are beside its choices", len(chat.PromptLogprobs), chat.Usage.Prompt)
}

func TestChatLogprobsKeepRawBytes(t *testing.T) {
	plain := newSite(t, tinyModel(t), server.Options{})
	drafting := newSite(t, withDraft(t, tinyModel(t), 3), server.Options{})
	halves := []int{0xc3, 0xa9} // é
	request := fields{
		"messages": userSays("Q"), "max_tokens": 20, "seed": 1, "allowed_token_ids": halves,
		"logprobs": true, "top_logprobs": 3,
	}
	got, _ := drafting.choices(t, chats, request)
	want, _ := plain.choices(t, chats, request)
	expect(t, "with drafts as without", got, want)
	expect(t, "drafts were accepted", drafting.engine.Stats().Speculation.AcceptedTokens > 0, true)
	expect(t, "positions", len(got[0].Logprobs.Content), 20)
	for i, position := range got[0].Logprobs.Content {
		expect(t, "position", []any{position.Token, position.Bytes, len(position.Top)},
			[]any{"\uFFFD", []int{int(got[0].Tokens[i])}, 3})
	}
}

func TestOfficialClientReadsLogprobs(t *testing.T) {
	client := newSite(t, parrot(t, "Ж"), server.Options{}).officialClient()
	reply, err := client.Chat.Completions.New(t.Context(), openai.ChatCompletionNewParams{
		Messages:    []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Q")},
		Temperature: openai.Float(0), Logprobs: openai.Bool(true), TopLogprobs: openai.Int(2),
	})
	if err != nil {
		t.Fatal(err)
	}
	said, other := parrotOdds(1)
	first := reply.Choices[0].Logprobs.Content[0]
	expect(t, "token", []any{first.Token, first.Bytes}, []any{"Ж", []int64{0xd0, 0x96}})
	expectNear(t, "its value", first.Logprob, said)
	expectNear(t, "the second best", first.TopLogprobs[1].Logprob, other)
}

func TestTooManyAlternatives(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	for _, count := range []int{-1, 21} {
		for param, changes := range map[string]fields{
			"logprobs":        {"logprobs": count, "echo": true},
			"prompt_logprobs": {"prompt_logprobs": count, "logprobs": 2, "echo": true},
		} {
			s.post(t, completions, with(greedy, changes)).expectError(t, http.StatusBadRequest, param, "--max-logprobs")
		}
		s.post(t, chats, fields{"messages": userSays("Q"), "logprobs": true, "top_logprobs": count}).
			expectError(t, http.StatusBadRequest, "top_logprobs", "top_logprobs", "--max-logprobs")
	}
}

func TestAdjustments(t *testing.T) {
	// Off its script all of a parrot's logits are 0, so the bias alone sets them: A 3, B 2, C 0.5.
	s := newSite(t, ownDraft(parrot(t), 3), server.Options{})
	bias := fields{"65": 3, "66": 2, "67": 0.5}
	request := fields{"prompt": "Q", "temperature": 0, "max_tokens": 6, "logit_bias": bias}
	for want, changes := range map[string]fields{
		"AAAAAA": nil,
		"ABAAAA": {"presence_penalty": 1.5},
		"ABABAC": {"frequency_penalty": 1.2},
		"ABCAAA": {"repetition_penalty": 10},
		"CCCCCC": {"allowed_token_ids": spell("CD")},
		"AAAA":   {"min_tokens": 4, "logit_bias": with(bias, fields{fmt.Sprint(modeltest.EndID): 100})},
	} {
		choices, _ := s.choices(t, completions, with(request, changes))
		expect(t, fmt.Sprint(changes), choices[0].Text, want)
	}
	expect(t, "drafts were accepted", s.engine.Stats().Speculation.AcceptedTokens > 0, true)
}

func TestCachedTokens(t *testing.T) {
	options := tinyModel(t)
	options.BlockSize = 16
	s := newSite(t, options, server.Options{})
	cached := func(changes fields) float64 {
		request := with(with(greedy, fields{"prompt": strings.Repeat("Q", 40)}), changes)
		body := s.post(t, completions, request).text(t, http.StatusOK, "application/json")
		usage := decode[struct{ Usage fields }](t, body).Usage
		return usage["prompt_tokens_details"].(fields)["cached_tokens"].(float64)
	}
	salted := fields{"cache_salt": "mine"}
	expect(t, "two whole blocks are found again, under the same salt",
		[]float64{cached(nil), cached(nil), cached(salted), cached(salted)}, []float64{0, 32, 0, 32})
	metrics := s.metrics(t)
	expect(t, "counters",
		[]float64{metrics["vllm:prefix_cache_hits_total"], metrics["vllm:prefix_cache_queries_total"]},
		[]float64{64, 160})
	expect(t, "a prompt counts once for its choices", cached(fields{"n": 3}), 32)
}
