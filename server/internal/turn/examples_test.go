package turn

import (
	"slices"
	"testing"
)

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
		{Plan{Thinking: ThinkBlock.After("assistant\n<think>\n")}, "a</think>b", &result{reasoning: "a", content: "b"}},
		{Plan{Thinking: ThinkBlock.After("<think>\n\n</think>\n\n")}, "a</think>b", nil},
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

func TestMistral(t *testing.T) {
	checkExamples(t, []example{
		{mistral, "[TOOL_CALLS] [" + tide + `, {"name": "now", "arguments": {}, "id": "a"}]`, calls(tideCall, "now{}")},
		{mistral, "Wait.[TOOL_CALLS][" + tide + "]\nDone.", &result{"", "Wait.Done.", []string{tideCall}}},
		{mistral, `[TOOL_CALLS]f[ARGS]{"a": "[ARGS]"}[TOOL_CALLS]g[ARGS]{}`, calls(`f{"a": "[ARGS]"}`, "g{}")},
		{mistral, `[TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]{"a": [1]}`, calls(`f{"a": [1]}`)},
		{mistral, `[TOOL_CALLS]f{"a": 1}`, calls(`f{"a": 1}`)},
		{mistral, `[TOOL_CALLS]f[ARGS]{"a": [1[TOOL_CALLS]g[ARGS]{}`, calls(`f{"a": [1`, "g{}")},
		{mistral, "[TOOL_CALLS]It is late.", &result{content: "It is late."}},
		{mistral, "[" + tide + "] [TOOL", nil},
	})
}

func TestPythonic(t *testing.T) {
	checkExamples(t, []example{
		{pythonic, `[tide(z=1.0, a='é'), now()]`, calls(tideCall, "now{}")},
		{pythonic, "<|python_start|>[\n  a.b(\n x = -2e3,\n ),\n]<|python_end|>", calls(`a.b{"x": -2e3}`)},
		{pythonic, "[now()]\nDone.", &result{"", "Done.", []string{"now{}"}}},
		{
			pythonic, `[f(a=[True, None, false, .5], b=(1,), c={'k': {}, 2: ""})]`,
			calls(`f{"a": [true, null, false, 0.5], "b": [1], "c": {"k": {}, "2": ""}}`),
		},
		// The values are those of Python's ast.literal_eval.
		{pythonic, `[f(a='it\'s ")]')]`, calls(`f{"a": "it's \")]"}`)},
		{pythonic, `[f(b="\x41\u00e9\U0001F600\d\n")]`, calls(`f{"b": "A\u00e9😀\\d\n"}`)},
		{pythonic, "[f(a='''x\n'y''')]", calls(`f{"a": "x\n'y"}`)},
		{pythonic, `[f(a="cut`, calls(`f{"a": "cut`)},
		{pythonic, `[f(a=1`, calls(`f{"a": 1`)},
		{pythonic, "[see(below)] or [a](b)", nil},
		{pythonic, "[1, 2]", nil},
		{pythonic, "Call [now()].", nil},
	})
}

func TestQwen3Coder(t *testing.T) {
	call := func(parameters ...string) string {
		text := "<tool_call>\n<function=f>\n"
		for pair := range slices.Chunk(parameters, 2) {
			text += "<parameter=" + pair[0] + ">\n" + pair[1] + "\n</parameter>\n"
		}
		return text + "</function>\n</tool_call>"
	}
	checkExamples(t, []example{
		{
			coder,
			"Wait.\n\n" + call() + "\n" + call("text", "12"),
			&result{"", "Wait.", []string{"f{}", `f{"text": "12"}`}},
		},
		{coder, call("text", "\n a<\"b\"\t\\\n"), calls(`f{"text": "\n a<\"b\"\t\\\n"}`)},
		{coder, call("text", "", "count", "12", "on", "True"), calls(`f{"text": "", "count": 12, "on": true}`)},
		{coder, call("note", "null"), calls(`f{"note": null}`)},
		{coder, call("note", "12", "count", "many"), calls(`f{"note": "12", "count": "many"}`)},
		{coder, call("list", `["</parameter>", 1]`), calls(`f{"list": ["</parameter>", 1]}`)},
		{coder, call("list", `["a`), calls(`f{"list": "[\"a"}`)},
		{coder, "<think>Hm." + call("count", "1"), &result{"Hm.", "", []string{`f{"count": 1}`}}},
		{coder, "<function=f><parameter=text>a</parameter></function>", calls(`f{"text": "a"}`)},
		{
			coder, "<tool_call><function=f><parameter=text>\na\n<parameter=count>\n1\n</function>",
			calls(`f{"text": "a", "count": 1}`),
		},
		{coder, "<tool_call>\n<function=f>\n<parameter=text>\ncut", calls(`f{"text": "cut`)},
		{coder, "<tool_call>\n<function=f>\n<parameter=count>\n1\n</parameter>\n</func", calls(`f{"count": 1`)},
		{coder, "<tool_call>\n<function=f", nil},
	})
}
