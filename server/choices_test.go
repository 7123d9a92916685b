package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"hunch/engine"
	"hunch/server"
)

// choices returns the whole reply, which the streamed one must equal.
func (s site) choices(t *testing.T, path string, body fields) ([]outcome, usage) {
	t.Helper()
	body = with(body, fields{"return_token_ids": true})
	whole, total := byChoice(s.post(t, path, body).reply(t, http.StatusOK))
	body = with(body, fields{"stream": true, "stream_options": fields{"include_usage": true}})
	streamed, streamedTotal := byChoice(s.post(t, path, body).chunks(t)...)
	expect(t, "streamed choices", streamed, whole)
	expect(t, "streamed usage", streamedTotal, total)
	return whole, total
}

func TestPromptsTimesN(t *testing.T) {
	plain := newSite(t, tinyModel(t), server.Options{})
	drafting := newSite(t, withDraft(t, tinyModel(t), 3), server.Options{})
	request := fields{"n": 5, "seed": 7, "max_tokens": 12, "ignore_eos": true}
	prompts := []any{"A", spell("BCD")}

	got, total := drafting.choices(t, completions, with(request, fields{"prompt": prompts}))
	expect(t, "usage", total, usage{4, 120, 124})
	for i, prompt := range prompts {
		alone, _ := plain.choices(t, completions, with(request, fields{"prompt": prompt}))
		expect(t, "a prompt's choices, against those without drafts or company", got[5*i:5*i+5], alone)
	}
	texts := map[string]bool{}
	for _, o := range got {
		texts[o.Text] = true
	}
	expect(t, "different texts", len(texts), 10)
	expect(t, "drafts were accepted", drafting.engine.Stats().Speculation.AcceptedTokens > 0, true)

	chat, total := drafting.choices(t, chats, with(request, fields{"messages": userSays("Q")}))
	expect(t, "a chat's choices and usage", []int{len(chat), total.Prompt, total.Completion},
		[]int{5, len(chat[0].Prompt), 60})
}

func TestOneBadPromptEndsTheOthers(t *testing.T) {
	s := newSite(t, longModel(t, 2), server.Options{})
	s.post(t, completions, with(endless, fields{"prompt": []string{"A", "B", "too long"}})).
		expectError(t, http.StatusBadRequest, "max_tokens", "maximum context length")
	s.await(t, "nothing of it is left", func(stats engine.Stats) bool {
		return stats.Running+stats.Waiting == 0 && stats.CacheUsage == 0
	})
}

func TestEcho(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	plain := s.whole(t, completions, with(greedy, fields{"prompt": "AB"})).Text
	for _, changes := range []fields{
		{"prompt": "AB"}, {"prompt": spell("AB")}, {"prompt": "XYAB", "truncate_prompt_tokens": 2},
	} {
		got, _ := s.choices(t, completions, with(with(greedy, changes), fields{"echo": true}))
		expect(t, fmt.Sprint(changes), got[0].Text, "AB"+plain)
	}
	s.post(t, chats, fields{"messages": userSays("Q"), "echo": true}).expectError(t, http.StatusBadRequest, "echo")
}

func TestTruncation(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	long := slices.Repeat(spell("ABCDE"), 60)
	for _, c := range []struct{ keep, want int }{{3, 3}, {-1, 256 - 24}} {
		got := s.whole(t, completions, with(greedy, fields{"prompt": long, "truncate_prompt_tokens": c.keep}))
		expect(t, fmt.Sprint("keeping ", c.keep), got.Prompt, long[len(long)-c.want:])
	}
	got := s.whole(t, chats, fields{"messages": userSays("Q"), "max_tokens": 1, "truncate_prompt_tokens": 1})
	expect(t, "a chat", got.Prompt, spell("\n"))
	got = s.whole(t, completions, with(greedy, fields{"truncate_prompt_tokens": 9}))
	expect(t, "a short prompt", got.Prompt, spell("Q"))
}

func TestLimitsOfARequest(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{MaxChoices: 4, MaxStopStrings: 2})
	two, longest := []string{"A", "B"}, strings.Repeat("x", 1024)
	for _, c := range []struct {
		at, past     fields
		param, limit string
	}{
		{fields{"n": 4}, fields{"n": 5}, "n", "--max-choices"},
		{fields{"n": 2, "prompt": two}, fields{"n": 3, "prompt": two}, "prompt", "--max-choices"},
		{fields{"stop": two}, fields{"stop": []string{"A", "B", "C"}}, "stop", "--max-stop-strings"},
		{fields{"stop": longest}, fields{"stop": longest + "x"}, "stop", "1024 bytes"},
	} {
		s.post(t, completions, with(greedy, c.at)).reply(t, http.StatusOK)
		s.post(t, completions, with(greedy, c.past)).expectError(t, http.StatusBadRequest, c.param, c.limit)
	}
}

func TestTooManyAtOnce(t *testing.T) {
	s := newSite(t, longModel(t, 1), server.Options{MaxConcurrentRequests: 3})
	s.post(t, completions, with(greedy, fields{"n": 4})).expectError(t, http.StatusBadRequest, "n", "limit of 3")

	holder := s.begin(t, with(endless, fields{"n": 3}))
	s.await(t, "all three are in", func(stats engine.Stats) bool { return stats.Running+stats.Waiting == 3 })
	refused := s.post(t, completions, greedy)
	refused.expectError(t, http.StatusTooManyRequests, "", "--max-concurrent-requests")
	expect(t, "Retry-After", refused.header.Get("Retry-After"), "1")

	holder.Close()
	s.await(t, "there is room again", func(engine.Stats) bool {
		return s.post(t, completions, with(greedy, fields{"n": 3})).status == http.StatusOK
	})
}

func TestTooManyTokensAtOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("sends 67 MB")
	}
	s := newSite(t, longModel(t, 1), server.Options{})
	// The limit of 4,096 × 8,192 tokens holds 338 of these.
	prompt := "[" + strings.Repeat("1,", 98_999) + "1]"
	list := func(prompts int) string {
		return `{"stream":true,"prompt":[` + strings.Repeat(prompt+",", prompts-1) + prompt + "]}"
	}
	s.post(t, completions, endless)
	var holder response
	for _, prompts := range []int{84, 84, 84, 84, 2} {
		holder = s.post(t, completions, list(prompts))
		expect(t, "status", holder.status, http.StatusOK)
	}
	s.post(t, completions, list(1)).expectError(t, http.StatusTooManyRequests, "", "33554432 tokens")
	expect(t, "a short prompt", s.post(t, completions, endless).status, http.StatusOK)

	holder.body.Close()
	s.await(t, "there is room again", func(engine.Stats) bool {
		return s.post(t, completions, list(1)).status == http.StatusOK
	})
}
