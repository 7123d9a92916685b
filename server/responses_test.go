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

var (
	tideFunction = fields{"type": "function", "name": "get_tide", "parameters": tideSchema}
	askResponse  = fields{"input": tideQuestion, "tools": []fields{tideFunction}}
)

// joinResponse returns the last event's response, and requires the deltas and the items before it to agree with that.
func joinResponse(t *testing.T, events []fields) fields {
	t.Helper()
	final, texts := events[len(events)-1]["response"].(fields), map[any]string{}
	items := []any{}
	for i, e := range events {
		expect(t, "sequence number", e["sequence_number"], any(float64(i)))
		if index, inItem := e["output_index"].(float64); inItem {
			expect(t, "items follow each other", int(index), len(items))
			if id := e["item_id"]; id != nil {
				expect(t, "the item's id", id, at(final, "output", int(index), "id"))
			}
		}
		if delta, isDelta := e["delta"].(string); isDelta {
			texts[e["item_id"]] += delta
		}
		for _, member := range []string{"text", "arguments", "input"} {
			if text, isDone := e[member].(string); isDone {
				expect(t, "joined deltas", texts[e["item_id"]], text)
			}
		}
		if e["type"] == "response.output_item.done" {
			items = append(items, e["item"])
		}
	}
	expect(t, "items", any(items), final["output"])
	return final
}

// response requires the same of a stream as of a whole reply.
func (s site) response(t *testing.T, request fields) fields {
	t.Helper()
	whole := s.post(t, responses, request).fields(t, http.StatusOK)
	s.engine.ResetPrefixCache()
	streamed := joinResponse(t, s.post(t, responses, with(request, fields{"stream": true})).typedEvents(t))
	s.engine.ResetPrefixCache()
	streamed["created_at"] = whole["created_at"]
	expect(t, "streamed", withoutIDs(streamed), withoutIDs(whole))
	return whole
}

func TestAResponse(t *testing.T) {
	plain := agentModel(t, "get_tide", tidePort)
	for _, model := range []engine.Options{plain, ownDraft(plain, 2), ownDraft(plain, 8)} {
		s := newSite(t, model, agentOptions)
		prompt := s.tokenize(t, fields{
			"messages": []fields{{"role": "system", "content": "Be brief."}, {"role": "user", "content": tideQuestion}},
			"tools": decode[any](t, `[{"type": "function", "function": {"name": "get_tide", "description": "",
				"parameters": `+encode(t, tideSchema)+`}}]`),
		}).Count
		got := s.response(t, with(askResponse, fields{"instructions": "Be brief.", "metadata": fields{"a": "b"}}))
		delete(got, "created_at")
		expectJSON(t, "response", got, fmt.Sprintf(`{
			"object": "response", "model": "agent", "status": "completed", "error": null, "incomplete_details": null,
			"output": [
				{"type": "reasoning", "status": "completed", "summary": [],
					"content": [{"type": "reasoning_text", "text": "Look it up."}]},
				{"type": "message", "status": "completed", "role": "assistant",
					"content": [{"type": "output_text", "text": "One moment.", "annotations": [], "logprobs": []}]},
				{"type": "function_call", "status": "completed", "name": "get_tide", "arguments": %q}
			],
			"usage": {
				"input_tokens": %d, "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
				"output_tokens": 10, "output_tokens_details": {"reasoning_tokens": 3}, "total_tokens": %d
			},
			"instructions": "Be brief.", "metadata": {"a": "b"}, "tools": [%s], "tool_choice": "auto",
			"parallel_tool_calls": true, "text": {"format": {"type": "text"}},
			"max_output_tokens": null, "reasoning": null, "temperature": null, "top_p": null
		}`, tidePort, prompt, prompt+10, encode(t, tideFunction)))
	}
}

func TestTheEventsOfAResponse(t *testing.T) {
	events := tideSite(t).post(t, responses, with(askResponse, fields{"stream": true})).typedEvents(t)
	expect(t, "types", strings.Fields(strings.ReplaceAll(strings.Join(typesOf(events), " "), "response.", "")),
		strings.Fields(`created in_progress
			output_item.added content_part.added reasoning_text.delta reasoning_text.done
			content_part.done output_item.done
			output_item.added content_part.added output_text.delta output_text.done
			content_part.done output_item.done
			output_item.added function_call_arguments.delta function_call_arguments.done output_item.done
			completed`))
}

func TestAResponseThatIsCutShort(t *testing.T) {
	s := tideSite(t)
	for limit, want := range map[int]string{1: "message", 2: "reasoning", 5: "message", 8: "function_call"} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			r := s.response(t, with(askResponse, fields{"max_output_tokens": limit}))
			expect(t, "end", []any{
				r["status"], at(r, "incomplete_details", "reason"),
				at(r, "output", -1, "type"), at(r, "output", -1, "status"),
			}, []any{"incomplete", "max_output_tokens", want, "incomplete"})
		})
	}
}

func TestEachKindOfToolIsCalledInItsOwnForm(t *testing.T) {
	for _, c := range []struct{ tool, function, arguments, call, result string }{{
		`{"type": "namespace", "name": "sea", "description": "", "tools": [` + encode(t, tideFunction) + `]}`,
		"sea__get_tide", tidePort,
		`{"type": "function_call", "namespace": "sea", "name": "get_tide", "arguments": "{\"port\": \"Dover\"}"}`,
		`{"type": "function_call_output", "output": [{"type": "input_text", "text": "noon"}]}`,
	}, {
		`{"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "regex", "definition": ".*"}}`,
		"patch", `{"input": "+a\n-\u00e9"}`,
		`{"type": "custom_tool_call", "name": "patch", "input": "+a\n-é"}`,
		`{"type": "custom_tool_call_output", "output": "noon"}`,
	}, {
		`{"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}`,
		"tool_search", `{"query": "tide"}`,
		`{"type": "tool_search_call", "execution": "client", "arguments": {"query": "tide"}}`,
		`{"type": "tool_search_output", "tools": [{"type": "function", "name": "noon"}]}`,
	}} {
		s := newSite(t, agentModel(t, c.function, c.arguments), agentOptions)
		request := with(askResponse, fields{"tools": []any{decode[any](t, c.tool)}})
		call := at(s.response(t, request), "output", -1).(fields)
		expect(t, "call", withoutIDs(call), any(with(decode[fields](t, c.call), fields{"status": "completed"})))

		result := with(decode[fields](t, c.result), fields{"call_id": call["call_id"]})
		request["input"] = append(userSays(tideQuestion), call, result)
		answer := s.post(t, responses, request).fields(t, http.StatusOK)
		expect(t, "answer", at(answer, "output", 0, "content", 0, "text"), tideAnswer)
	}
}

func TestRequestsLikeCodexs(t *testing.T) {
	s := tideSite(t)
	says := func(role, text string) any {
		content := []fields{{"type": "input_text", "text": text}}
		return fields{"type": "message", "id": "msg_1", "role": role, "content": content}
	}
	input := []any{says("developer", "Be brief."), says("developer", "Ask."), says("user", "<cwd/>"), says("user", "Q")}
	ask := func() fields {
		return joinResponse(t, s.post(t, responses, fields{
			"model": "agent", "stream": true, "store": false, "input": input,
			"tools":       []fields{tideFunction, {"type": "web_search", "external_web_access": false}},
			"tool_choice": "auto", "parallel_tool_calls": true, "include": []string{"reasoning.encrypted_content"},
			"reasoning": fields{"effort": "medium", "summary": "auto"}, "text": fields{"verbosity": "low"},
			"prompt_cache_key": "a", "client_metadata": fields{"turn_id": len(input)},
		}).typedEvents(t))
	}
	first := ask()
	input = append(slices.Concat(input, first["output"].([]any)),
		fields{"type": "function_call_output", "call_id": at(first, "output", -1, "call_id"), "output": tideResult})
	second := ask()
	expect(t, "second turn", at(second, "output", 0, "content", 0, "text"), tideAnswer)
	expectCached(t, at(first, "usage", "input_tokens").(float64),
		at(second, "usage", "input_tokens_details", "cached_tokens").(float64))
}

func TestAReferenceStandsForARecentItem(t *testing.T) {
	s := tideSite(t)
	ask := func(input any) response { return s.post(t, responses, with(askResponse, fields{"input": input})) }
	references := func(output any) (list []any) {
		for _, item := range output.([]any) {
			list = append(list, fields{"type": "item_reference", "id": at(item, "id")})
		}
		return list
	}
	output := ask("Q").fields(t, http.StatusOK)["output"]
	whole, recalled := ask(output).fields(t, http.StatusOK), ask(references(output)).fields(t, http.StatusOK)
	prompt := at(whole, "usage", "input_tokens").(float64)
	expect(t, "tokens", at(recalled, "usage", "input_tokens"), any(prompt))
	expectCached(t, prompt, at(recalled, "usage", "input_tokens_details", "cached_tokens").(float64))

	output = s.post(t, responses, with(askResponse, fields{"store": false})).fields(t, http.StatusOK)["output"]
	ask(references(output)).expectError(t, http.StatusBadRequest, "input[0].id", "store")
}

func TestAResponsesRefusalsAndFailure(t *testing.T) {
	s := newSite(t, longModel(t, 1), server.Options{})
	ask := fields{"input": "Q", "ignore_eos": true, "stream": true}
	s.post(t, responses, with(ask, fields{"max_output_tokens": longContext})).
		expectError(t, http.StatusBadRequest, "max_output_tokens", "maximum context length")
	s.post(t, responses, with(ask, fields{"input": strings.Repeat("Q", longContext)})).
		expectError(t, http.StatusBadRequest, "input", "maximum context length")
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
		s.send(t, method, responses+"/resp_1", "").expectError(t, http.StatusNotFound, "", "stores no responses")
	}

	running := s.post(t, responses, ask)
	s.await(t, "it runs", func(stats engine.Stats) bool { return stats.GenerationTokens > 0 })
	waiting := s.post(t, responses, ask)
	check(t, s.engine.Close())
	events := running.typedEvents(t)
	expectJSON(t, "error", at(events[len(events)-1], "response", "error"),
		`{"code": "server_error", "message": "the server is shutting down"}`)
	expect(t, "before any token", typesOf(waiting.typedEvents(t)),
		[]string{"response.created", "response.in_progress", "response.failed"})
}

func TestWhatAStreamRepeatsStaysOneLineOfText(t *testing.T) {
	long := strings.Repeat("é", 100_000)
	body := "{\"input\": \"Q\", \"stream\": true, \"metadata\": {\n\n\"a\": \"\xff" + long + "\"\r\n}}"
	stream := tideSite(t).post(t, responses, body).text(t, http.StatusOK, "text/event-stream")
	expect(t, "repeats", strings.Count(stream, `"metadata":{"a":"`+"\uFFFD"+long+`"},`), 3)
}
