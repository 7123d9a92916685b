package server_test

import (
	"errors"
	"net/http"
	"sync"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"hunch/server"
)

func (s site) officialClient() openai.Client {
	return openai.NewClient(option.WithBaseURL(s.url+"/v1"), option.WithAPIKey("None"), option.WithMaxRetries(0))
}

func TestOfficialClient(t *testing.T) {
	client := newSite(t, tinyModel(t), server.Options{ModelNames: []string{"tiny"}}).officialClient()
	models, err := client.Models.List(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "model", models.Data[0].ID, "tiny")

	completion, err := client.Completions.New(t.Context(), openai.CompletionNewParams{
		Model: "tiny", MaxTokens: openai.Int(1),
		Prompt: openai.CompletionNewParamsPromptUnion{OfArrayOfTokens: []int64{1, 2, 3}},
	})
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "total tokens", completion.Usage.TotalTokens, 4)

	request := openai.ChatCompletionNewParams{Model: "tiny", MaxCompletionTokens: openai.Int(4)}
	for range 2 {
		request.Messages = append(request.Messages, openai.UserMessage("Q"))
		reply, err := client.Chat.Completions.New(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		request.Messages = append(request.Messages, reply.Choices[0].Message.ToParam())
	}

	request.TopP = openai.Float(0)
	_, err = client.Chat.Completions.New(t.Context(), request)
	refusal, ok := errors.AsType[*openai.Error](err)
	if !ok {
		t.Fatalf("got %v, want the client's API error", err)
	}
	expect(t, "refusal", []any{refusal.StatusCode, refusal.Param, refusal.Type},
		[]any{http.StatusBadRequest, "top_p", "BadRequestError"})
}

func TestCountersAddUpToUsage(t *testing.T) {
	const requests = 24
	s := newSite(t, withDraft(t, tinyModel(t), 4), server.Options{})
	usages := make([]usage, requests)
	var clients sync.WaitGroup
	for i := range usages {
		clients.Go(func() {
			t.Run("request", func(t *testing.T) {
				request := with(greedy, fields{"prompt": make([]int, 1+i), "max_tokens": 1 + i, "temperature": i % 3})
				if i%2 == 0 {
					usages[i] = s.whole(t, completions, request).Usage
				} else {
					usages[i] = s.streamed(t, completions, request).Usage
				}
			})
		})
	}
	clients.Wait()
	for i, got := range usages {
		expect(t, "usage", got, usage{1 + i, 1 + i, 2 + 2*i})
	}

	const tokens = requests * (requests + 1) / 2
	metrics := s.metrics(t)
	accepted := metrics["vllm:spec_decode_num_accepted_tokens_total"]
	expect(t, "some drafted tokens, but not all, were accepted",
		0 < accepted && accepted < metrics["vllm:spec_decode_num_draft_tokens_total"], true)
	for name, want := range map[string]float64{
		"vllm:prompt_tokens_total":                           tokens,
		"vllm:generation_tokens_total":                       tokens,
		"vllm:request_prompt_tokens":                         tokens,
		"vllm:request_generation_tokens":                     tokens,
		"vllm:request_success_total":                         requests,
		"vllm:num_requests_running":                          0,
		"vllm:kv_cache_usage_perc":                           0,
		"vllm:spec_decode_num_accepted_tokens_per_pos_total": accepted,
		"vllm:spec_decode_num_emitted_tokens_total":          accepted + metrics["vllm:spec_decode_num_drafts_total"],
	} {
		expect(t, name, metrics[name], want)
	}
}
