package responses

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// read adds fields to a least request. Of two with one name the later counts.
func read(d *Dialect, fields string) (job.Job, error) {
	return d.Read([]byte(`{"input": "Q", `+fields+`}`), "")
}

func mustRead(t *testing.T, fields string) job.Job {
	t.Helper()
	j, err := read(New(job.Setup{}), fields)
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

func expectRefusal(t *testing.T, d *Dialect, fields, want string) {
	t.Helper()
	_, err := read(d, fields)
	if refusal, ok := errors.AsType[*wire.Error](err); !ok || refusal.Field != want {
		t.Errorf("%.200s: got %v, want a refusal of %s", fields, err, want)
	}
}

func TestItemsBecomeATemplatesMessages(t *testing.T) {
	chat := mustRead(t, `"instructions": "A", "input": [
		{"role": "developer", "content": "B"},
		{"type": "message", "role": "user", "id": "m1", "content": [
			{"type": "input_text", "text": "C"}, {"type": "input_text", "text": "D"}]},
		{"type": "reasoning", "summary": [{"type": "summary_text", "text": "short"}],
			"content": [{"type": "reasoning_text", "text": "E"}]},
		{"role": "assistant", "phase": "commentary",
			"content": [{"type": "output_text", "text": "F", "annotations": []}]},
		{"type": "function_call", "call_id": "1", "namespace": "n", "name": "f", "arguments": "{\"z\":1.0"},
		{"type": "custom_tool_call", "call_id": "2", "name": "g", "input": "G"},
		{"type": "function_call_output", "call_id": "1", "output": "H"},
		{"type": "custom_tool_call_output", "call_id": "2", "output": ""},
		{"type": "reasoning", "summary": [], "encrypted_content": "x"}]`).Inputs[0].Chat
	expect(t, chat.Messages, []engine.Message{
		{Role: "system", Content: "A\nB"}, {Role: "user", Content: "C\nD"},
		{Role: "assistant", Reasoning: "E", Content: "F", ToolCalls: json.RawMessage(
			`[{"id":"1","type":"function","function":{"name":"n__f","arguments":"{}"}},` +
				`{"id":"2","type":"function","function":{"name":"g","arguments":"{\"input\":\"G\"}"}}]`)},
		{Role: "tool", ToolCallID: "1", Content: "H"}, {Role: "tool", ToolCallID: "2"},
	})
}

func TestToolsAndTheChoiceAmongThem(t *testing.T) {
	const tools = `"input": [{"role": "user", "content": "Q"},
			{"type": "additional_tools", "tools": [{"type": "function", "name": "f"}, {"name": "h"}]}],
		"tools": [{"type": "function", "name": "f"}, {"type": "web_search", "external_web_access": true},
			{"type": "namespace", "name": "mcp__n__", "description": "N", "tools": [{"type": "custom", "name": "g"}]}]`
	for _, c := range []struct {
		written string
		choice  job.ToolChoice
		// names has the one that is chosen, and then those that can be called.
		names string
	}{
		{`null`, job.ChooseAuto, ": f mcp__n__g h"},
		{`"required"`, job.ChooseRequired, ": f mcp__n__g h"},
		{`{"type": "custom", "namespace": "mcp__n__", "name": "g"}`, job.ChooseNamed, "mcp__n__g: f mcp__n__g h"},
		{`{"type": "allowed_tools", "mode": "required", "tools": [{"name": "h"}]}`, job.ChooseRequired, ": h"},
	} {
		j := mustRead(t, tools+`, "tool_choice": `+c.written)
		got := j.Tools.Name + ":"
		for _, tool := range j.Tools.List {
			got += " " + tool.Name
		}
		expect(t, []any{j.Tools.Choice, got}, []any{c.choice, c.names})
		expect(t, wire.Value(j.Inputs[0].Chat.Tools).Len(), 3)
	}
}

func TestRefusalsNameTheirField(t *testing.T) {
	for fields, want := range map[string]string{
		`"previous_response_id": "resp_1"`:            "previous_response_id",
		`"conversation": "conv_1"`:                    "conversation",
		`"prompt": {"id": "pmpt_1"}`:                  "prompt",
		`"background": true`:                          "background",
		`"truncation": "auto"`:                        "truncation",
		`"include": ["message.output_text.logprobs"]`: "include",
		`"max_tokens": 1`:                             "max_tokens",
		`"max_output_tokens": 0`:                      "max_output_tokens",
		`"reasoning": {"effort": "some"}`:             "reasoning.effort",
		`"text": {"format": {"type": "json_schema"}}`: "text.format.schema",
		`"text": {"format": {"type": "xml"}}`:         "text.format.type",
		`"tool_choice": "any"`:                        "tool_choice",
		`"tool_choice": {"type": "file_search"}`:      "tool_choice.type",
		`"tools": [{"type": "web_search"}]`:           "tools[0].type",
		`"tools": [{"type": "tool_search"}]`:          "tools[0].type",
		`"tools": [{"type": "function"}]`:             "tools[0].name",
		`"input": null`:                               "input",
		`"input": []`:                                 "input",
		`"input": [{"id": "msg_1"}]`:                  "input[0].id",
		`"input": [{"type": "compaction"}]`:           "input[0].type",
		`"input": [{"role": "tool"}]`:                 "input[0].role",

		`"input": [{"role": "user", "content": [{"type": "input_image"}]}]`:  "input[0].content[0].type",
		`"tool_choice": {"type": "allowed_tools", "tools": [{"name": "f"}]}`: "tool_choice.tools[0].name",
		`"tools": [{"name": "f"}, {"type": "custom", "name": "f"}]`:          "tools[1].name",
		`"tools": [{"name": "` + strings.Repeat("f", maxNameBytes+1) + `"}]`: "tools[0].name",

		`"input": [{"type": "function_call", "name": "f", "arguments": "{\"a\":[` +
			strings.Repeat("0,", wire.MaxValues) + `0]}"}]`: "input[0].arguments",
	} {
		expectRefusal(t, New(job.Setup{}), fields, want)
	}
}

func TestWhatAReplyRepeatsIsCounted(t *testing.T) {
	padding := strings.Repeat("x", 1<<20)
	j := mustRead(t, `"metadata": {"a": "`+padding+`"}, "tools": [{"name": "f", "unknown": "`+padding+`"}]`)
	expect(t, j.Reply.(job.Holder).HeldBytes()>>20, 2)
}

func TestRecentItemsAreBounded(t *testing.T) {
	d := New(job.Setup{})
	item := wire.Value(`{"role": "assistant", "content": "` + strings.Repeat("x", 1<<20) + `"}`)
	for i := range 40 {
		d.recent.add(fmt.Sprint(i), item)
		expect(t, d.recent.find("0") != nil, true) // One that is in use stays.
		expect(t, (len(d.recent.newer)+len(d.recent.older))*len(item) <= 2*generationBytes, true)
	}
	expectRefusal(t, d, `"input": [{"id": "39"}, {"id": "1"}]`, "input[1].id")
	expectRefusal(t, d, `"input": [{"id": "0"}, {"id": "0"}, {"id": "0"}, {"id": "0"}]`, "input[3].id")
}
