package turn

import "testing"

const (
	tide       = `{"name": "tide", "arguments": {"z": 1.0, "a": "é"}}`
	tideCall   = `tide{"z": 1.0, "a": "é"}`
	taggedTide = callOpen + tide + callClose
)

func TestThinking(t *testing.T) {
	const closes = `<tool_call>{"name": "say", "arguments": {"a": "</think>"}}</tool_call>`
	const unclosed = `<tool_call>{"name": "f", "arguments": {"a": "`
	checkExamples(t, []example{
		{Plan{}, "<think>a</think>" + taggedTide, nil},
		{thinker, "\n<think>\na < b\n</think>\n\nYes.", &result{reasoning: "\na < b\n", content: "\n\nYes."}},
		{thinker, "<think>cut short </thi", &result{reasoning: "cut short </thi"}},
		{thinker, "Write <think>a</think>.", nil},
		{thinker, " <thi", nil},
		{Plan{Thinking: ThinkingAfter("assistant\n<think>\n")}, "a</think>b", &result{reasoning: "a", content: "b"}},
		{Plan{Thinking: ThinkingAfter("<think>\n\n</think>\n\n")}, "a</think>b", nil},
		{
			Plan{Thinking: BeforeThought, Hidden: []string{thinkOpen, thinkClose}}, "<think>a<think>b</think>c</think>",
			&result{reasoning: "ab", content: "c"},
		},

		{hermes, "<think>Hm." + taggedTide, &result{"Hm.", "", []string{tideCall}}},
		{hermes, "<think>Hm." + taggedTide + " Done.", &result{"Hm.", "Done.", []string{tideCall}}},
		{hermes, "<think>Hm." + closes, &result{"Hm.", "", []string{`say{"a": "</think>"}`}}},
		{hermes, "<think>Use <tool_call> tags.", &result{reasoning: "Use <tool_call> tags."}},
		{hermes, "<think>" + taggedTide + "? No.</think>Yes.", &result{taggedTide + "? No.", "Yes.", nil}},
		{hermes, "<think>" + taggedTide + "</think>" + taggedTide, &result{taggedTide, "", []string{tideCall}}},
		{hermes, "<think>" + unclosed + "</think>Yes.", &result{unclosed, "Yes.", nil}},
	})
}

func TestHermes(t *testing.T) {
	checkExamples(t, []example{
		{hermes, "<tool_call>\n" + tide + "\n</tool_call>", calls(tideCall)},
		{hermes, "<tool_call>" + tide, calls(tideCall)},
		{hermes, "<tool_call>" + tide + "\n</tool_", calls(tideCall)},
		{hermes, "<tool_call>" + tide + "}</tool_call>", calls(tideCall)},
		{hermes, "<tool_call>" + tide[:len(tide)-1] + "</tool_call>", calls(tideCall)},
		{
			hermes, "<think>a</think>\n\nWait.\n" + taggedTide + "\n<tool_call>{\"name\":\"now\"}</tool_call>\n",
			&result{"a", "\n\nWait.", []string{tideCall, "now{}"}},
		},
		{
			hermes, `<tool_call>{"arguments":{"s":"</tool_call>}"},"id":[1],"name":"say"}</tool_call>Done.`,
			&result{content: "Done.", calls: []string{`say{"s":"</tool_call>}"}`}},
		},
		{hermes, `<tool_call>{"name": "ring", "arguments": "{\"bell\": 2}"}</tool_call>`, calls(`ring{"bell": 2}`)},
		{hermes, `<tool_call>{"name": "ring", "arguments": ""}</tool_call>`, calls("ring{}")},
		{hermes, `<tool_call>{"name": "ring", "arguments": null}</tool_call>`, calls("ring{}")},
		{Plan{Syntax: Hermes, OneCall: true}, taggedTide + taggedTide + "So.", &result{"", "So.", []string{tideCall}}},

		// Before its arguments open, what goes wrong is content.
		{
			hermes, "<tool_call>oops</tool_call> " + taggedTide,
			&result{content: "<tool_call>oops</tool_call>", calls: []string{tideCall}},
		},
		{Plan{Syntax: Hermes, Hidden: Hermes.tags}, "<tool_call>oops</tool_call>", &result{content: "oops"}},
		{hermes, "Wait. \n<tool_call>" + tide[:30], nil},
		{hermes, `<tool_call>{"name":"f","arguments":[1]}</tool_call>`, nil},
		{hermes, `<tool_call>{"name":"f","arguments":"{"}</tool_call>`, nil},
		{hermes, "1 < 2 <tool_ca", nil},
		{hermes, tide + " \n", nil},
		// After that it is a call, as it was written.
		{hermes, "<tool_call>" + tide[:37], calls(`tide{"z": 1`)},
		{hermes, `<tool_call>{"name":"f","arguments":{"a":[1}</tool_call>` + taggedTide, calls(`f{"a":[1}`, tideCall)},
	})
}

func TestLlama3(t *testing.T) {
	checkExamples(t, []example{
		{llama, `{"name": "now", "parameters": {}}`, calls("now{}")},
		{llama, `{"type": "function", "name": "now", "parameters": {}}`, calls("now{}")},
		{llama, "<|python_tag|>" + tide + "; " + tide + "\n", calls(tideCall, tideCall)},
		{llama, tide + "\nI rang it.", &result{content: "I rang it.", calls: []string{tideCall}}},
		{llama, "Wait.<|python_tag|>" + tide, &result{content: "Wait.", calls: []string{tideCall}}},
		{llama, "<|python_tag|>It is late.", &result{content: "It is late."}},
		{llama, `{"name": "Ada", "born": 1815}`, nil},
		{llama, "Like this: " + tide, nil},
		{llama, tide[:30], nil},
		{llama, " ", nil},
		{llama, "", nil},
	})
}
