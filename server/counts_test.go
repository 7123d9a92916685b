package server_test

import (
	"fmt"
	"net/http"
	"testing"

	"hunch/internal/model/modeltest"
	"hunch/server"
)

func TestOnlyDeliveredTokensAreCounted(t *testing.T) {
	const n = 2
	words, calls := parrot(t, sixWords...), parrot(t, hermesTurn...)
	options := hermesServer
	options.RequestMetrics = server.SummaryMetrics
	for _, draft := range []int{1, 3, 12} {
		reciting, calling := newSite(t, ownDraft(words, draft), options), newSite(t, ownDraft(calls, draft), options)
		for _, c := range []struct {
			ending string
			site   site
			path   string
			body   fields
			tokens int
		}{
			{"the end token", reciting, completions, recite, 7},
			{"a stop string", reciting, completions, with(recite, fields{"stop": "REE"}), 3},
			{"a stop token", reciting, completions,
				with(recite, fields{"stop_token_ids": []int{modeltest.Vocabulary + 3}}), 4},
			{"max_tokens", reciting, completions, with(recite, fields{"max_tokens": 5}), 5},
			{"an echo alone", reciting, completions, with(recite, fields{"max_tokens": 0, "echo": true}), 0},
			{"tool calls", calling, chats, withTools, len(hermesTurn) + 1},
		} {
			// Every draft is right. So a step gives its draft and one token more, except the first, which has no draft.
			later := max(c.tokens-1, 0)
			tokens, accepted := n*c.tokens, n*(later-(later+draft)/(draft+1))
			for _, stream := range []bool{false, true} {
				expect(t, fmt.Sprintf("ending in %s, with drafts of %d and stream %v", c.ending, draft, stream),
					c.site.counts(t, c.path, with(c.body, fields{"n": n}), stream), map[string]int{
						"token_ids": tokens, "completion_tokens": tokens, "num_accepted_draft_tokens": accepted,
						"vllm:generation_tokens_total": tokens, "vllm:request_generation_tokens": tokens,
						"vllm:spec_decode_num_accepted_tokens_total": accepted,
					})
			}
		}
	}
}

// counts sends a request, and returns what its reply counts and what it adds to the server's series.
func (s site) counts(t *testing.T, path string, body fields, stream bool) map[string]int {
	t.Helper()
	before := s.metrics(t)
	body = with(body, fields{"return_token_ids": true, "stream": stream})
	var replies []reply
	if stream {
		replies = s.post(t, path, with(body, fields{"stream_options": fields{"include_usage": true}})).chunks(t)
	} else {
		replies = append(replies, s.post(t, path, body).reply(t, http.StatusOK))
	}
	got, after := join(replies...), s.metrics(t)
	accepted := replies[len(replies)-1].Metrics.Speculation["num_accepted_draft_tokens"].(float64)
	counts := map[string]int{
		"token_ids": len(got.Tokens), "completion_tokens": got.Usage.Completion,
		"num_accepted_draft_tokens": int(accepted),
	}
	for _, name := range []string{
		"vllm:generation_tokens_total", "vllm:request_generation_tokens", "vllm:spec_decode_num_accepted_tokens_total",
	} {
		counts[name] = int(after[name] - before[name])
	}
	return counts
}
