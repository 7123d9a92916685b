package server_test

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"

	"hunch/engine"
	"hunch/server"
)

var askMessage = fields{
	"max_tokens": 100, "messages": userSays(tideQuestion),
	"tools": []fields{{"name": "get_tide", "input_schema": tideSchema}},
}

// joinMessage builds a message of its events, as Anthropic's documentation of streams says to.
func joinMessage(t *testing.T, events []fields) fields {
	t.Helper()
	message, arguments := events[0]["message"].(fields), ""
	for _, e := range events[1:] {
		blocks := message["content"].([]any)
		switch e["type"] {
		case "content_block_start":
			expect(t, "a new block's index", e["index"], any(float64(len(blocks))))
			message["content"], arguments = append(blocks, e["content_block"]), ""
		case "content_block_delta":
			block := blocks[int(e["index"].(float64))].(fields)
			switch kind := strings.TrimSuffix(at(e, "delta", "type").(string), "_delta"); kind {
			case "input_json":
				arguments += at(e, "delta", "partial_json").(string)
			case "signature":
				block[kind] = at(e, "delta", kind)
			default:
				block[kind] = block[kind].(string) + at(e, "delta", kind).(string)
			}
		case "content_block_stop":
			if strings.HasSuffix(arguments, "}") {
				at(blocks, -1).(fields)["input"] = decode[any](t, arguments)
			}
		case "message_delta":
			message = with(with(message, e["delta"].(fields)), fields{"usage": e["usage"]})
		}
	}
	expect(t, "the last event", events[len(events)-1]["type"], "message_stop")
	return message
}

// message requires the same of a stream as of a whole reply.
func (s site) message(t *testing.T, request fields) fields {
	t.Helper()
	whole := s.post(t, messages, request).fields(t, http.StatusOK)
	s.engine.ResetPrefixCache()
	events := s.post(t, messages, with(request, fields{"stream": true})).typedEvents(t)
	s.engine.ResetPrefixCache()
	expect(t, "streamed", withoutIDs(joinMessage(t, events)), withoutIDs(whole))
	return whole
}

func TestAMessage(t *testing.T) {
	plain := agentModel(t, "get_tide", tidePort)
	for _, model := range []engine.Options{plain, ownDraft(plain, 2), ownDraft(plain, 8)} {
		s := newSite(t, model, agentOptions)
		prompt := s.post(t, countTokens, askMessage).fields(t, http.StatusOK)["input_tokens"]
		expectJSON(t, "message", s.message(t, askMessage), fmt.Sprintf(`{
			"type": "message", "role": "assistant", "model": "agent", "stop_reason": "tool_use", "stop_sequence": null,
			"content": [
				{"type": "thinking", "thinking": "Look it up.", "signature": "unsigned"},
				{"type": "text", "text": "One moment."},
				{"type": "tool_use", "name": "get_tide", "input": {"port": "Dover"}}
			],
			"usage": {
				"input_tokens": %v, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "output_tokens": 10
			}}`, prompt))
	}
}

func TestWhyAMessageEnds(t *testing.T) {
	s := tideSite(t)
	for _, c := range []struct {
		changes fields
		want    string // the reason, the sequence and the last block
	}{
		{fields{"max_tokens": 1}, `["max_tokens", null, {"type": "text", "text": ""}]`},
		{fields{"max_tokens": 5}, `["max_tokens", null, {"type": "text", "text": "One m"}]`},
		{fields{"max_tokens": 8}, `["max_tokens", null, {"type": "tool_use", "name": "get_tide", "input": {}}]`},
		{
			fields{"stop_sequences": []string{"it up", "ment.", "mom", "om"}},
			`["stop_sequence", "mom", {"type": "text", "text": "One "}]`,
		},
		{
			fields{"stop_sequences": []string{"it up"}, "max_tokens": math.MaxInt64},
			`["tool_use", null, {"type": "tool_use", "name": "get_tide", "input": {"port": "Dover"}}]`,
		},
	} {
		m := s.message(t, with(askMessage, c.changes))
		expectJSON(t, encode(t, c.changes), []any{m["stop_reason"], m["stop_sequence"], at(m, "content", -1)}, c.want)
	}

	nearlyFull := strings.Repeat("Q", 1024-5-s.tokenize(t, fields{"messages": userSays("")}).Count)
	m := s.message(t, fields{"max_tokens": 32000, "messages": userSays(nearlyFull)})
	expect(t, "at the context's end", []any{m["stop_reason"], at(m, "usage", "output_tokens")},
		[]any{"model_context_window_exceeded", 5.0})
}

func TestRequestsLikeClaudeCodes(t *testing.T) {
	model := agentModel(t, "get_tide", tidePort)
	model.MaxModelLen = 2048
	o := agentOptions
	o.APIKeys = []string{agentKey}
	s, cache := newSite(t, model, o), fields{"type": "ephemeral", "ttl": "1h"}
	history := []any{fields{"role": "user", "content": []fields{
		{"type": "text", "text": "<system-reminder>Be brief.</system-reminder>"},
		{"type": "text", "text": tideQuestion, "cache_control": cache},
	}}}
	ask := func(hash string) fields {
		return joinMessage(t, s.send(t, http.MethodPost, messages+"?beta=true", fields{
			"model": "agent", "max_tokens": 32000, "stream": true, "messages": history,
			"system": []fields{
				{"type": "text", "text": "x-anthropic-billing-header: cc_version=2.1; cch=" + hash + ";"},
				{"type": "text", "text": "You are a coding agent.", "cache_control": cache},
			},
			"tools": []fields{{
				"name": "get_tide", "description": "Finds <the> tide",
				"eager_input_streaming": true, "defer_loading": true,
				"input_schema": with(tideSchema, fields{"$schema": "https://json-schema.org/draft/2020-12/schema"}),
			}},
			"metadata": fields{"user_id": hash}, "thinking": fields{"type": "adaptive", "display": "omitted"},
			"output_config":      fields{"effort": "high"},
			"context_management": fields{"edits": []fields{{"type": "clear_thinking_20251015", "keep": "all"}}},
			"safeguards":         []fields{{"type": "dangerous_tool_use"}},
		}, authorization, "Bearer "+agentKey, "X-Api-Key", "another", "Anthropic-Version", "2023-06-01",
			"Anthropic-Beta", "claude-code-20250219,interleaved-thinking-2025-05-14").typedEvents(t))
	}
	first := ask("1a2b3")
	expect(t, "first turn", first["stop_reason"], "tool_use")
	history = append(history, fields{"role": "assistant", "content": first["content"]},
		fields{"role": "user", "content": []fields{{
			"type": "tool_result", "tool_use_id": at(first, "content", -1, "id"), "is_error": false,
			"cache_control": cache, "content": []fields{{"type": "text", "text": tideResult}},
		}}},
		fields{"role": "system", "content": "The date has changed."})
	second := ask("c4d5e")
	expect(t, "second turn", at(second, "content", 0, "text"), tideAnswer)
	expectCached(t, at(first, "usage", "input_tokens").(float64),
		at(second, "usage", "cache_read_input_tokens").(float64))
}

func (r response) expectAnthropicError(t testing.TB, status int, kind, words string) {
	t.Helper()
	expectAnthropicError(t, r.fields(t, status), kind, words)
}

func expectAnthropicError(t testing.TB, got fields, kind, words string) {
	t.Helper()
	if got["type"] != "error" || at(got, "error", "type") != kind ||
		!strings.Contains(at(got, "error", "message").(string), words) {
		t.Errorf("got %v, want %s with %q", got, kind, words)
	}
}

func TestGuardsAndLimitsAnswerInAnthropicsForm(t *testing.T) {
	const invalid = "invalid_request_error"
	s := newSite(t, tinyModel(t), server.Options{APIKeys: []string{agentKey}, MaxBodyBytes: 4000})
	ask := fields{"max_tokens": 1, "messages": userSays("Q")}
	post := func(path string, body any) response {
		return s.send(t, http.MethodPost, path, body, "X-Api-Key", agentKey)
	}
	for _, path := range []string{messages, countTokens} {
		post(path, ask).fields(t, http.StatusOK)
		s.send(t, http.MethodPost, path, ask, "X-Api-Key", "secre").
			expectAnthropicError(t, http.StatusUnauthorized, "authentication_error", "x-api-key")
		s.send(t, http.MethodGet, path, "", "X-Api-Key", agentKey).
			expectAnthropicError(t, http.StatusMethodNotAllowed, invalid, "POST")
		post(path, "{").expectAnthropicError(t, http.StatusBadRequest, invalid, "JSON")
		post(path, with(ask, fields{"model": "x"})).
			expectAnthropicError(t, http.StatusNotFound, "not_found_error", `"x"`)
		post(path, strings.Repeat(" ", 4001)).
			expectAnthropicError(t, http.StatusRequestEntityTooLarge, "request_too_large", "--max-body-bytes")
	}
	post(messages+"/batches", ask).expectAnthropicError(t, http.StatusNotFound, "not_found_error", "batches")
	post(messages, with(ask, fields{"top_p": 0, "stream": true})).
		expectAnthropicError(t, http.StatusBadRequest, invalid, "top_p")
	for _, length := range []int{300, 3000} {
		long := with(ask, fields{"messages": userSays(strings.Repeat("Q", length))})
		post(messages, long).expectAnthropicError(t, http.StatusBadRequest, invalid, "prompt is too long")
		post(countTokens, long).fields(t, http.StatusOK)
	}
}

func TestAMessageMeetsAFullServerAndAClosedOne(t *testing.T) {
	s := newSite(t, longModel(t, 1), server.Options{MaxConcurrentRequests: 1})
	ask := fields{"max_tokens": longContext, "messages": userSays("Q"), "ignore_eos": true, "stream": true}
	open := s.post(t, messages, ask)
	s.post(t, messages, ask).expectAnthropicError(t, http.StatusTooManyRequests, "rate_limit_error", "try again")
	check(t, s.engine.Close())
	events := open.typedEvents(t)
	expectAnthropicError(t, events[len(events)-1], "overloaded_error", "shutting down")
}
