package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
	"hunch/server"
)

var ringing = fields{
	"messages": userSays("Q"), "temperature": 0, "max_tokens": 200,
	"tools": []fields{{"type": "function", "function": ring}},
}

var ring = fields{"name": "ring", "parameters": fields{
	"type": "object", "required": []string{"bell"}, "additionalProperties": false,
	"properties": fields{"bell": fields{"type": "integer", "minimum": 1, "maximum": 8}},
}}

func thinkingServer(calls server.ToolCallFormat) server.Options {
	return server.Options{ToolCalls: calls, SplitReasoning: true}
}

func TestRepliesOfEachKind(t *testing.T) {
	const call = `{"name": "ring", "arguments": {"bell": 2}}`
	rang := func(reasoning, content string) []string {
		return []string{reasoning, content, `ring{"bell": 2}`, "tool_calls"}
	}
	for name, c := range map[string]struct {
		calls   server.ToolCallFormat
		pieces  []string
		changes fields
		want    []string
	}{
		"prose after a call": {
			server.Llama3JSON, []string{`{"name": "ring", "parameters": {"bell"`, ": 2}}\nI rang", " it."}, nil,
			rang("", "I rang it."),
		},
		"arguments in a string": {
			server.Hermes, []string{"<tool_call>", `{"name": "ring", "arguments": "{\"bell\": 2}"}`, "</tool_call>"},
			nil, rang("", ""),
		},
		"a thought that is never closed": {
			server.Hermes, []string{"<think>", "Bell two.", "<tool_call>", call, "</tool_call>"},
			nil, rang("Bell two.", ""),
		},
		"special tokens": {
			server.Llama3JSON, []string{"<|python_tag|>", "It is", "<|eom|>", " late."}, nil,
			[]string{"", "It is late.", "", "stop"},
		},
		"special tokens that are asked for": {
			server.Llama3JSON, []string{"<|python_tag|>", "It is", "<|eom|>"}, fields{"skip_special_tokens": false},
			[]string{"", "<|python_tag|>It is<|eom|>", "", "stop"},
		},
		"special tags of thinking": {
			server.NoToolCalls, []string{"<think>", "Hm.", "</think>", "Yes."}, fields{"tools": nil},
			[]string{"Hm.", "Yes.", "", "stop"},
		},
		"stop strings": {
			server.Hermes, []string{"<think>", "Hm.\nSo.", "</think>", "\n\nYes. No."},
			fields{"stop": []string{".", "\n"}},
			[]string{"Hm.\nSo.", "\n\nYes", "", "stop"},
		},
		"hidden thinking": {
			server.Hermes, []string{"<think>", "Hm.", "</think>", "Yes."}, fields{"include_reasoning": false},
			[]string{"", "Yes.", "", "stop"},
		},
		"a call that is cut short": {
			server.Hermes, []string{"<tool_call>", call[:37], call[37:]}, fields{"max_tokens": 2},
			[]string{"", "", `ring{"bell"`, "length"},
		},
		"mistral":  {server.Mistral, []string{"[TOOL_CALLS]", "ring", "[ARGS]", `{"bell": 2}`}, nil, rang("", "")},
		"pythonic": {server.Pythonic, []string{"<|python_tag|>", "[ring(be", "ll=2)]"}, nil, rang("", "")},
		"qwen3_coder": {
			server.Qwen3Coder,
			[]string{"<tool_call>\n<function=ring>\n<parameter=bell>\n2", "\n</parameter>\n</function>\n</tool_call>"},
			nil, rang("", ""),
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, ownDraft(parrot(t, c.pieces...), 2), thinkingServer(c.calls))
			choices, _ := s.choices(t, chats, with(ringing, c.changes))
			expect(t, "the turn", choices[0].turn(), c.want)
			if c.want[3] != "tool_calls" || name == "arguments in a string" {
				return
			}
			strict := []fields{{"type": "function", "function": with(ring, fields{"strict": true})}}
			choices, _ = s.choices(t, chats, with(ringing, fields{"tools": strict}))
			expect(t, "a strict tool leaves a valid call as it is", choices[0].turn(), c.want)
		})
	}
}

func TestThinkingHasBothNames(t *testing.T) {
	s := newSite(t, parrot(t, "<think>", "Hm.", "</think>"), hermesServer)
	for _, name := range []string{"reasoning", "reasoning_content"} {
		for _, stream := range []bool{false, true} {
			r := s.post(t, chats, fields{"messages": userSays("Q"), "temperature": 0, "stream": stream})
			expect(t, name+" is written", strings.Contains(r.text(t, http.StatusOK, ""), `"`+name+`":"Hm."`), true)
		}
		expect(t, name+" is read", s.prompted(t, fields{"messages": []fields{{"role": "assistant", name: "So."}}}),
			"|assistant  So. \n")
	}
}

// prompted returns what the template makes of a chat.
func (s site) prompted(t *testing.T, request fields) string {
	t.Helper()
	tokens := s.whole(t, chats, with(request, fields{"max_tokens": 1})).Prompt
	body := s.post(t, "/detokenize", fields{"tokens": tokens}).text(t, http.StatusOK, "application/json")
	return decode[struct{ Prompt string }](t, body).Prompt
}

func templateSite(t *testing.T, template string, options server.Options) site {
	t.Helper()
	model := parrot(t)
	model.ChatTemplate = template
	return newSite(t, model, options)
}

func TestReasoningEffortReachesTheTemplate(t *testing.T) {
	s := templateSite(t, "{{ reasoning_effort }}/{{ enable_thinking }}", server.Options{})
	for want, changes := range map[string]fields{
		"/":          nil,
		"high/True":  {"reasoning_effort": "high"},
		"none/False": {"reasoning_effort": "none"},
		"low/False":  {"reasoning_effort": "low", "chat_template_kwargs": fields{"enable_thinking": false}},
	} {
		expect(t, fmt.Sprint(changes), s.prompted(t, with(fields{"messages": userSays("Q")}, changes)), want)
	}
}

func TestHistoryIsTheClientsRecord(t *testing.T) {
	s := newSite(t, parrot(t), hermesServer)
	called := func(arguments any) string {
		return encode(t, fields{"role": "assistant", "tool_calls": []fields{
			{"index": 0, "function": fields{"name": "f", "arguments": arguments, "parsed_arguments": nil}},
		}})
	}
	deep := strings.Repeat(`{"a":`, 300) + "1" + strings.Repeat("}", 300)
	for message, want := range map[string]string{
		`{"role":"user","content":"hi","id":"m1","name":7}`:                     "user   hi",
		`{"role":"user","content":[{"type":"text","text":"hi","id":1}]}`:        "user   hi",
		`{"role":"assistant","content":null,"refusal":"No.","audio":{"id":""}}`: "assistant   No.",
		`{"role":"assistant","function_call":{"name":"f","arguments":"{}"}}`:    "assistant   f{}",

		`{"role":"assistant","content":[{"type":"thinking","thinking":"Hm."},{"type":"refusal","refusal":"No."}]}`: "" +
			"assistant  Hm. No.",

		called(`{"a": "cut`):   "assistant   f{}",
		called(`[1]`):          "assistant   f{}",
		called(deep):           "assistant   f{}",
		called(fields{"a": 1}): `assistant   f{"a": 1}`,
	} {
		got := s.prompted(t, fields{"messages": json.RawMessage("[" + message + "]")})
		expect(t, message, got, "|"+want+"\n")
	}
}

const twoCalls = `[{"role":"user","content":"Q"},
	{"role":"assistant","content":"So.","tool_calls":[{"id":"1","function":{"name":"f","arguments":"{}"}},
		{"id":"call_2","function":{"name":"g","arguments":"{}"}}]},
	{"role":"tool","tool_call_id":"call_2","content":"G"},{"role":"tool","tool_call_id":"1","content":"F"}]`

func TestTwoCallsUnderATemplateThatTakesOne(t *testing.T) {
	s := templateSite(t, "{% for m in messages %}|{{ m.content }}{% if m.tool_calls %}"+
		"{% if m.tool_calls | length > 1 %}{{ raise_exception('one call at a time') }}{% endif %}"+
		"{{ m.tool_calls[0].function.name }}{% endif %}{% endfor %}", server.Options{ToolCalls: server.Llama3JSON})
	expect(t, "prompt", s.prompted(t, fields{"messages": json.RawMessage(twoCalls)}), "|Q|So.f|F|g|G")
}

func TestMistralGetsIDsOfNineCharacters(t *testing.T) {
	options := server.Options{ToolCalls: server.Mistral}
	s := templateSite(t, "{% for m in messages %}{{ m.tool_call_id }} {% for call in m.tool_calls %}{{ call.id }} "+
		"{% endfor %}{% endfor %}", options)
	ids := strings.Fields(s.prompted(t, fields{"messages": json.RawMessage(twoCalls)}))
	expect(t, "the history's", []any{len(ids[0]), len(ids[1]), ids[0] != ids[1], ids[2], ids[3]},
		[]any{9, 9, true, ids[1], ids[0]})

	s = newSite(t, parrot(t, "[TOOL_CALLS]", "f[ARGS]{}"), options)
	_, id, _ := strings.Cut(s.post(t, chats, ringing).text(t, http.StatusOK, ""), `"tool_calls":[{"id":"`)
	expect(t, "a new one", strings.Index(id, `"`), 9)
}

func TestDeepToolsAreRefusedForTheirDepth(t *testing.T) {
	s := newSite(t, parrot(t), hermesServer)
	deep := func(depth int) string {
		return `{"messages":[{"role":"user","content":"Q"}],"tools":[{"function":{"name":"f","parameters":` +
			strings.Repeat(`{"items":`, depth) + "{}" + strings.Repeat("}", depth) + "}}]}"
	}
	for _, path := range []string{chats, "/tokenize"} {
		s.post(t, path, deep(300)).expectError(t, http.StatusBadRequest, "tools", "more than 200 deep")
		s.post(t, path, deep(20_000)).expectError(t, http.StatusBadRequest, "", "nested too deep")
	}
}

func TestSeedOfMinusOneIsNone(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	request := fields{"prompt": "Q", "seed": -1, "ignore_eos": true, "max_tokens": 32, "temperature": 2}
	first, second := s.whole(t, completions, request), s.whole(t, completions, request)
	expect(t, "two replies differ", fmt.Sprint(first.Tokens) != fmt.Sprint(second.Tokens), true)
	s.streamed(t, completions, with(request, fields{"prompt_logprobs": 0, "logprobs": true}))
	s.whole(t, chats, fields{"messages": userSays("Q"), "logprobs": 0, "stop_token_ids": []int{modeltest.EndID}})
}
