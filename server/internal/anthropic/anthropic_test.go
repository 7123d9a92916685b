package anthropic_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"hunch/engine"
	"hunch/server/internal/anthropic"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// read adds fields to a least request. Of two with one name the later counts.
func read(fields string) (job.Job, error) {
	d := anthropic.Dialect{Setup: job.Setup{MaxStopStrings: 1, Info: engine.Info{MaxModelLen: 99}}}
	return d.ReadMessages([]byte(`{"max_tokens": 5, "messages": [{"role": "user", "content": "Q"}], `+fields+`}`), "")
}

func mustRead(t *testing.T, fields string) job.Job {
	t.Helper()
	j, err := read(fields)
	if err != nil {
		t.Fatal(err)
	}
	return j
}

func expect[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestAHistoryBecomesATemplatesMessages(t *testing.T) {
	chat := mustRead(t, `"system": [
			{"type": "text", "text": "x-anthropic-billing-header: cch=1;"}, {"type": "text", "text": "A"},
			{"type": "text", "text": "B"}],
		"messages": [
			{"role": "user", "content": "C", "id": "m1"}, {"role": "user", "content": [{"type": "text", "text": "D"}]},
			{"role": "assistant", "content": [
				{"type": "redacted_thinking", "data": "x"}, {"type": "thinking", "thinking": "E", "signature": "x"},
				{"type": "text", "text": "F", "citations": null},
				{"type": "tool_use", "id": "1", "name": "f", "input": {"z":1.0,"a":"é"}},
				{"type": "tool_use", "id": "2", "name": "g", "input": "broken"}]},
			{"role": "user", "content": [
				{"type": "tool_result", "tool_use_id": "1"},
				{"type": "tool_result", "tool_use_id": "2", "is_error": true, "content": [
					{"type": "text", "text": "G"}, {"type": "tool_reference", "tool_name": "h"}]}]},
			{"role": "assistant", "content": "I"}]`).Inputs[0].Chat
	expect(t, chat.Messages, []engine.Message{
		{Role: "system", Content: "A\nB"}, {Role: "user", Content: "C\nD"},
		{Role: "assistant", Reasoning: "E", Content: "F", ToolCalls: json.RawMessage(
			`[{"id":"1","type":"function","function":{"name":"f","arguments":"{\"z\":1.0,\"a\":\"é\"}"}},` +
				`{"id":"2","type":"function","function":{"name":"g","arguments":"{}"}}]`)},
		{Role: "tool", ToolCallID: "1"}, {Role: "tool", ToolCallID: "2", Content: "G\nh"},
		{Role: "assistant", Content: "I"},
	})
	expect(t, chat.ContinueFinalMessage && chat.OmitGenerationPrompt, true)

	chat = mustRead(t, `"system": "x-anthropic-billing-header: cch=2;\nA",
		"messages": [{"role": "user", "content": "B"}, {"role": "assistant", "content": ""}]`).Inputs[0].Chat
	expect(t, chat.Messages, []engine.Message{{Role: "system", Content: "A"}, {Role: "user", Content: "B"}})
	expect(t, chat.ContinueFinalMessage || chat.OmitGenerationPrompt, false)
}

func TestSettings(t *testing.T) {
	for fields, want := range map[string]map[string]any{
		`"thinking": null`: {},
		`"thinking": {"type": "enabled", "budget_tokens": 1024}`: {"enable_thinking": true},
		`"output_config": {"effort": "low"}`: {
			"enable_thinking": true, "reasoning_effort": "low",
		},
		`"thinking": {"type": "disabled"}, "output_config": {"effort": "low"}`: {
			"enable_thinking": false, "reasoning_effort": "low",
		},
	} {
		expect(t, mustRead(t, fields).Inputs[0].Chat.Variables, want)
	}
	for choice, want := range map[string]job.Tools{
		`{"type": "none"}`:              {Choice: job.ChooseNone},
		`{"type": "any"}`:               {Choice: job.ChooseRequired},
		`{"type": "tool", "name": "f"}`: {Choice: job.ChooseNamed, Name: "f"},
		`{"type": "auto", "disable_parallel_tool_use": true}`: {OneCall: true},
	} {
		want.List = []job.Tool{{Name: "f", Parameters: []byte("{}"), Strict: true, Field: "tools[0].input_schema"}}
		j := mustRead(t, `"tools": [{"name": "f", "input_schema": {}, "strict": true}], "tool_choice": `+choice)
		expect(t, j.Tools, want)
	}
}

func TestRefusalsNameTheirField(t *testing.T) {
	const imageInResult = `[{"type": "tool_result", "tool_use_id": "1", "content": [{"type": "image"}]}]`
	says := func(role, content string) string {
		return `"messages": [{"role": "` + role + `", "content": ` + content + `}]`
	}
	for fields, want := range map[string]string{
		`"max_tokens": null`:                      "max_tokens",
		`"max_tokens": 0`:                         "max_tokens",
		`"messages": []`:                          "messages",
		`"messages": [], "system": "A"`:           "messages",
		`"system": 1`:                             "system",
		`"stop_sequences": ["a", "b"]`:            "stop_sequences",
		`"container": "c"`:                        "container",
		`"mcp_servers": [{}]`:                     "mcp_servers",
		`"temprature": 1`:                         "temprature",
		`"thinking": {"type": "deep"}`:            "thinking.type",
		`"output_config": {"effort": "some"}`:     "output_config.effort",
		`"output_config": {"format": {}}`:         "output_config.format.type",
		`"output_format": {"type":"json_schema"}`: "output_format.schema",
		`"tool_choice": "auto"`:                   "tool_choice",
		`"tool_choice": {"type": "tool"}`:         "tool_choice.name",
		`"tools": [{"name": "f"}]`:                "tools[0].input_schema",

		`"tools": [{"type": "web_search_20250305", "name": "web_search"}]`: "tools[0].type",
		`"context_management": {"edits": [{"type": "compact_20260112"}]}`:  "context_management.edits[0].type",

		says("tool", `"A"`):                      "messages[0].role",
		says("user", `null`):                     "messages[0].content",
		says("user", `{}`):                       "messages[0].content",
		says("user", `[{"type": "image"}]`):      "messages[0].content[0].type",
		says("user", `[{"type": "tool_use"}]`):   "messages[0].content[0].type",
		says("user", `[{"type":"tool_result"}]`): "messages[0].content[0].tool_use_id",

		says("user", imageInResult): "messages[0].content[0].content[0].type",
	} {
		_, err := read(fields)
		if refusal, ok := errors.AsType[*wire.Error](err); !ok || refusal.Field != want {
			t.Errorf("%s: got %v, want a refusal of %s", fields, err, want)
		}
	}
}
