package server_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
	"hunch/server"
)

const rungBell = `\{\s*"bell": ?[1-8]\s*\}`

func expectMatch(t *testing.T, what, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile(`^(?s:` + pattern + `)$`).MatchString(got) {
		t.Errorf("%s: %q does not match %s", what, got, pattern)
	}
}

// The tiny model's weights are random, so all that makes sense in its output comes from the format.
func TestEveryFieldOfAFormat(t *testing.T) {
	s := newSite(t, withDraft(t, tinyModel(t), 3), server.Options{})
	schema := ring["parameters"]
	tag := fields{"type": "structural_tag", "format": fields{
		"type": "tag", "begin": "<b>", "content": fields{"type": "json_schema", "json_schema": schema}, "end": "</b>",
	}}
	type request struct {
		fields
		pattern string
	}
	requests := []request{
		{fields{"response_format": fields{"type": "json_object"}, "logit_bias": fields{"125": 100}}, `\{\}`},
		{fields{"structured_outputs": fields{"json_object": true}, "logit_bias": fields{"125": 100}}, `\{\}`},
		{
			fields{
				"response_format": fields{"type": "json_schema", "json_schema": fields{"name": "b", "schema": schema}},
			},
			rungBell,
		},
		{fields{"response_format": tag}, "<b>" + rungBell + "</b>"},
		{fields{"structured_outputs": fields{"structural_tag": encode(t, tag)}}, "<b>" + rungBell + "</b>"},
		{fields{"guided_json": encode(t, schema), "response_format": fields{"type": "text"}}, rungBell},
		{fields{"guided_choice": []string{"yes", "no"}, "bad_words": []string{" ye"}}, "no"},
	}
	for _, c := range []struct {
		name    string
		value   any
		pattern string
	}{
		{"json", schema, rungBell},
		{"regex", `é{2}\d`, `éé\d`},
		{"choice", []string{"yes", "no"}, "yes|no"},
		{"grammar", `root ::= "a" [0-9]`, `a\d`},
	} {
		requests = append(requests, request{fields{"guided_" + c.name: c.value}, c.pattern},
			request{fields{"structured_outputs": fields{c.name: c.value, "disable_fallback": true}}, c.pattern})
	}
	for _, r := range requests {
		for path, input := range map[string]fields{completions: {"prompt": "Q"}, chats: {"messages": userSays("Q")}} {
			choices, _ := s.choices(t, path, with(with(input, fields{"seed": 1, "n": 2, "max_tokens": 200}), r.fields))
			for _, choice := range choices {
				expectMatch(t, fmt.Sprint(r.fields), choice.Text+"/"+choice.Finish, "("+r.pattern+")/stop")
			}
		}
	}
}

func TestBadWords(t *testing.T) {
	// Off its script all of a parrot's logits are 0, so the bias alone sets them.
	s := newSite(t, ownDraft(parrot(t), 3), server.Options{})
	request := fields{"prompt": "Q", "temperature": 0, "max_tokens": 6, "logit_bias": fields{"65": 3, "66": 2}}
	for want, words := range map[string][]string{
		"AAAAAA": {"B"}, "BBBBBB": {"A"}, "AABAAB": {"AAA"}, "ABBBBB": {"AA", "BA"},
	} {
		choices, _ := s.choices(t, completions, with(request, fields{"bad_words": words}))
		expect(t, fmt.Sprint(words), choices[0].Text, want)
	}
}

func TestCallsAreForcedInEachSyntax(t *testing.T) {
	model := withDraft(t, tinyModel(t), 3) // Its template knows no tools.
	formats := server.ToolCallFormats()
	formats["none"] = server.NoToolCalls
	delete(formats, "qwen3_xml")
	delete(formats, "granite4")
	for name, format := range formats {
		s := newSite(t, model, server.Options{ToolCalls: format})
		tools := []fields{{"function": fields{"name": "now"}}, {"function": ring}}
		// The end comes as soon as it may, so that a reply fits the context.
		bias := fields{fmt.Sprint(modeltest.EndID): 100, "93": 50, "32": -5}
		if format == server.Harmony {
			bias["99"] = 50 // "commentary" over "analysis", which a random model would never end
		}
		request := with(ringing, fields{"tools": tools, "temperature": 1, "seed": 2, "n": 3, "logit_bias": bias})
		for pattern, changes := range map[string]fields{
			`(now\{\s*\}|ring` + rungBell + `)+`: {"tool_choice": "required"},
			`now\{\s*\}|ring` + rungBell:         {"tool_choice": "required", "parallel_tool_calls": false},
			"ring" + rungBell:                    {"tool_choice": fields{"function": fields{"name": "ring"}}},
		} {
			choices, _ := s.choices(t, chats, with(request, changes))
			for _, choice := range choices {
				expectMatch(t, name, strings.Join(choice.turn(), "/"), "//("+pattern+")/tool_calls")
			}
		}
	}
}

func TestTheConstraintStartsWhenThinkingEnds(t *testing.T) {
	const call = `{"name": "ring", "arguments": {"bell": `
	strict := fields{"tools": []fields{{"function": with(ring, fields{"strict": true})}}}
	answer := fields{"guided_choice": []string{"Yes."}, "logit_bias": fields{"89": 1}} // for Y, off the script
	for name, c := range map[string]struct {
		pieces  []string
		changes fields
		pattern string
	}{
		"an answer":         {[]string{"<think>", "No.", "</think>", "\n\nYes."}, answer, `No\./Yes\.//stop`},
		"a wrong answer":    {[]string{"<think>", "Hm.", "</think>", "No."}, answer, `Hm\./Yes\.//stop`},
		"no thinking":       {[]string{"No."}, fields{"guided_regex": "!", "logit_bias": fields{"33": 1}}, `/!//stop`},
		"an end in thought": {[]string{"<think>", "Hm."}, with(answer, fields{"max_tokens": 9}), `Hm\..+///length`},
		"a call beside a format": {
			[]string{"<think>", "Hm.", "</think>", "<tool_call>", call, "2}}</tool_call>"}, answer,
			`Hm\.//ring\{"bell": 2\}/tool_calls`,
		},
		"a wrong strict call": {
			[]string{"<think>", "Hm.", "</think>", "So.", "<tool_call>", call, "9}}</tool_call>"},
			with(strict, fields{"parallel_tool_calls": false, "logit_bias": fields{"125": 1}}),
			`Hm\./So\./ring` + rungBell + `/tool_calls`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, ownDraft(parrot(t, c.pieces...), 3), hermesServer)
			choices, _ := s.choices(t, chats, with(ringing, c.changes))
			expectMatch(t, "the turn", strings.Join(choices[0].turn(), "/"), c.pattern)
		})
	}
}

func TestBadFormatsAreNamed(t *testing.T) {
	s := newSite(t, parrot(t), thinkingServer(server.Pythonic))
	const bad = `{"type":"object","properties":{"a":{"pattern":"("}}}`
	tools := func(functions ...string) string {
		return `"tools":[{"function":` + strings.Join(functions, `},{"function":`) + `}]`
	}
	format := func(members string) string { return `"response_format":{"type":` + members + `}` }
	outputs := func(members string) string { return `"structured_outputs":{` + members + `}` }
	const required = `"tool_choice":"required",`
	// Each is the request's fields, the one at fault, and other words of the message.
	for _, c := range [][]string{
		{format(`"json"`), "response_format.type"},
		{format(`"json_schema"`), "response_format.json_schema"},
		{format(`"json_schema","json_schema":{}`), "response_format.json_schema.schema"},
		{format(`"json_schema","json_schema":{"schema":` + bad + `}`), "response_format", "/properties/a"},
		{format(`"structural_tag"`), "response_format", "format is missing"},
		{format(`"json_object"`) + `,"guided_regex":"a"`, "guided_regex", "response_format"},
		{format(`"json_object"`) + `,"bad_words":["a"]`, "bad_words", "recursive"},
		{outputs(`"json":` + bad), "structured_outputs.json", "/properties/a"},
		{outputs(`"json":`+bad) + `,"bad_words":["a"]`, "structured_outputs.json", "/properties/a"},
		{outputs(`"regex":"a","choice":["a"]`), "structured_outputs.choice", "regex"},
		{outputs(`"regex":"a","disable_any_whitespace":true`), "structured_outputs.disable_any_whitespace"},
		{outputs(`"regex":"a","whitespace_pattern":" "`), "structured_outputs.whitespace_pattern"},
		{`"bad_words":["a"],"allowed_token_ids":[1]`, "bad_words", "allowed_token_ids"},
		{`"tool_choice":"any"`, "tool_choice", "required"},
		{`"tool_choice":{"function":{"name":"g"}},` + tools(`{"name":"f"}`), "tool_choice", `"g"`},
		{required + tools(`{"name":"f g"}`), "tools", `"f g"`},
		{required + tools(`{"name":"f","parameters":{"type":"string"}}`), "tools[0].function.parameters", "object"},
		{
			tools(`{"name":"f"}`, `{"name":"g","strict":true,"parameters":`+bad+`}`),
			"tools[1].function.parameters", `"g"`, "/properties/a",
		},
	} {
		t.Run(c[1], func(t *testing.T) {
			body := `{"messages":[{"role":"user","content":"Q"}],"stream":true,` + c[0] + `}`
			s.post(t, chats, body).expectError(t, http.StatusBadRequest, c[1], c[1:]...)
		})
	}
}

func TestLimitOfHeldTools(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{})
	send := func(count int, function fields) response {
		tools := slices.Repeat([]fields{{"function": function}}, count)
		return s.post(t, chats, with(ringing, fields{"tool_choice": "required", "max_tokens": 1, "tools": tools}))
	}
	send(1000, ring).reply(t, http.StatusOK)
	send(1001, ring).expectError(t, http.StatusBadRequest, "tools[1000].function.parameters", "over 1000")

	// One such schema is within its own limit, and ten are too much together.
	properties := fields{}
	for i := range 600 {
		properties[strconv.Itoa(i)] = fields{"type": "string", "pattern": strconv.Itoa(i)}
	}
	dear := fields{"name": "ring", "parameters": fields{"properties": properties}}
	send(1, dear).reply(t, http.StatusOK)
	if text := send(10, dear).text(t, http.StatusBadRequest, ""); !strings.Contains(text, "take too long to read") {
		t.Errorf("the refusal is %s", text)
	}
}
