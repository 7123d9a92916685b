package turn

import (
	"strings"
	"testing"

	"hunch/internal/grammar"
	"hunch/internal/grammar/grammartest"
)

// The starts of Harmony's messages, and what stands between two.
const (
	analysis   = "<|channel|>analysis<|message|>"
	commentary = "<|channel|>commentary<|message|>"
	final      = "<|channel|>final<|message|>"
	toRing     = "<|channel|>commentary to=functions.ring <|constrain|>json<|message|>"
	then       = "<|end|><|start|>assistant"
)

func TestHarmony(t *testing.T) {
	toolless := Plan{Thinking: BeforeThought, Marks: Channels}
	after := func(prompt string) Plan { return Plan{Thinking: Channels.After(prompt), Marks: Channels} }
	checkExamples(t, []example{
		{harmony, commentary + "a" + then + analysis + "b" + then + final + "c", &result{"b", "a\nc", nil}},
		{harmony, toRing + `{"a": "<|end|>` + final + `"}`, calls(`ring{"a": "<|end|>` + final + `"}`)},
		{harmony, toRing + "{}<|call|><|start|>assistant" + toRing + "{}", calls("ring{}", "ring{}")},
		{harmony, "<|channel|>analysis to=python code<|message|>1 + 1", calls("python1 + 1")},
		{toolless, "<|channel|>analysis to=python code<|message|>1 + 1", &result{reasoning: "1 + 1"}},
		{after("<|start|>assistant" + analysis + "So"), " a" + then + final + "b", &result{" a", "b", nil}},
		{after("<|start|>assistant" + final + "So"), " a", nil},
		{after("<|start|>user<|message|>" + analysis), final + "a", &result{content: "a"}},

		// What is malformed or cut short loses no text.
		{harmony, "No header.", nil},
		{harmony, analysis + "a" + final + "b", &result{"a", "b", nil}},
		{harmony, analysis + "a<|end|> b" + then + final + "c", &result{"a b", "c", nil}},
		{harmony, "<|channel|>final Yes.", &result{content: "Yes."}},
		{harmony, `<|channel|>commentary to=functions.ring json{"a": 1}`, calls(`ring{"a": 1}`)},
		{harmony, "<|channel|>commentary to=functions.ring<|channel|>commentary<|message|>{}", calls("ring{}")},
		{harmony, toRing + `{"a": [1` + then + final + "b", &result{"", "b", []string{`ring{"a": [1`}}},
		{harmony, analysis + "a" + then + "<|channel|>commentary to=functions.ri", &result{reasoning: "a"}},
	})
}

func TestGemma4(t *testing.T) {
	call := func(arguments string) string { return "<|tool_call>call:f{" + arguments + "}<tool_call|>" }
	checkExamples(t, []example{
		{gemma, "<|channel>thought\na<channel|>b" + call("") + "c", &result{"a", "bc", []string{"f{}"}}},
		{gemma, "<|channel>thought<channel|>b", &result{content: "b"}},
		{gemma, "<|channel>thoughtful", &result{reasoning: "thoughtful"}},
		{gemma, "<|channel>thou", &result{}},
		{gemma, "<|channel>thought\na" + call(""), &result{"a", "", []string{"f{}"}}},
		{gemma, call(`a:<|"|>}<tool_call|><|"|>`), calls(`f{"a": "}<tool_call|>"}`)},
		{gemma, call(` <|"|>a:b<|"|> : None , c : [ 1 , two ] `), calls(`f{"a:b": null, "c": [1, "two"]}`)},
		{gemma, call(`"a": "b\n", c:'d'`), calls(`f{"a": "b\n", "c": "d"}`)},
		{gemma, call("a:[1}b") + call(""), calls(`f{"a": [1}b}`, "f{}")},
		{gemma, `<|tool_call>call:f{a:<|"|>cut`, calls(`f{"a": "cut`)},
		{gemma, "<|tool_call>call:f", nil},
		{gemma, "call:f{}", nil},
	})
}

func TestGranite(t *testing.T) {
	const reversed = `[{"arguments": {"a": 1}, "name": "f"}]`
	checkExamples(t, []example{
		{granite, "<|tool_call|>[" + tide + `, {"name": "now"}]`, calls(tideCall, "now{}")},
		{granite, "Wait. <tool_call> " + reversed, &result{"", "Wait.", []string{`f{"a": 1}`}}},
		{granite, reversed, calls(`f{"a": 1}`)},
		{granite, WriteGranite([]Call{{Name: `"`, Arguments: "{}"}}), calls(`"{}`)},
		{granite, `[{"name": "Ada", "born": 1815}]`, nil},
		{granite, "Like this: " + reversed, nil},
		{granite, "Here is my thought process:\na\nHere is my response: b", &result{"\na\n", " b", nil}},
		{granite, "Here's my thought process:Here's my response:[" + tide + "]", &result{"", "", []string{tideCall}}},
		{granite, "Here is my thought process: a", &result{reasoning: " a"}},
		{granite, "Here is my response: b", nil},
		{granite, "Here is my", nil},
	})
}

func TestWhatAFamilysPlanLetsThrough(t *testing.T) {
	changed := func(p Plan, change func(*Plan)) Plan {
		change(&p)
		return p
	}
	strict := func(p *Plan) { p.Tools = strictTools }
	forced := func(p *Plan) { p.Tools, p.MustCall = strictTools, true }
	yes := func(p *Plan) { p.Syntax, p.Answer = nil, regexFormat("yes") }
	const bell, thought = `{"bell": 2}`, analysis + "a" + then
	const gemmaRing = "<|tool_call>call:ring{bell:2}<tool_call|>"
	rang := &result{"a", "", []string{"ring" + bell}}
	checkPassages(t, []passage{
		{
			changed(harmony, strict),
			map[string]*result{thought + toRing + bell: rang, thought + final + "b": {"a", "b", nil}},
			[]string{analysis + "a", toRing + `{"bell": 9}`, toRing + bell + then + toRing + bell, "b"},
		},
		{
			changed(harmony, forced), map[string]*result{thought + toRing + bell: rang},
			[]string{final + "b", commentary + "b" + then + toRing + bell, thought + thought + toRing + bell},
		},
		{
			changed(harmony, func(p *Plan) { forced(p); p.Thinking = AfterThought }),
			map[string]*result{then + toRing + bell: calls("ring" + bell)}, []string{"b"},
		},
		{
			changed(harmony, yes),
			map[string]*result{
				thought + final + "yes":                            {"a", "yes", nil},
				"<|channel|>final <|constrain|>json<|message|>yes": {"", "yes", nil},
			},
			[]string{"yes", analysis + "yes", final + "no", commentary + "b" + then + final + "yes", toRing + bell},
		},
		{
			changed(harmony, func(p *Plan) { p.Syntax, p.Forbidden = nil, true }),
			map[string]*result{thought + final + "b": {"a", "b", nil}}, []string{thought + toRing + bell},
		},
		{
			changed(harmony, func(p *Plan) { p.BadWords = []string{"final"} }),
			map[string]*result{final + "b": {"", "b", nil}, thought + toRing + bell: rang}, []string{final + "final"},
		},
		{
			changed(gemma, forced), map[string]*result{"<|channel>thought\na<channel|>" + gemmaRing: rang},
			[]string{"b", `<|tool_call>call:ring{"bell":2}<tool_call|>`, "<|tool_call>call:ring{bell:9}<tool_call|>"},
		},
		{
			changed(gemma, yes), map[string]*result{"<|channel>thought\na<channel|>yes": {"a", "yes", nil}},
			[]string{"<|channel>thought\nyes", "<|channel>thought\na<channel|>no"},
		},
		{
			changed(granite, yes),
			map[string]*result{"Here is my thought process:aHere's my response:\nyes": {"a", "yes", nil}, "yes": nil},
			[]string{"Here's my thought process:yes", "Here is my thought process:Here's my response:no"},
		},
		{
			changed(granite, strict), map[string]*result{`[{"arguments": {"bell": 9}, "name": "ring"}]`: nil},
			[]string{`[{"name": "ring", "arguments": {"bell": 9}}]`},
		},
	})
}

func TestForcedHarmonyWalksAreValidCalls(t *testing.T) {
	check, seen := validCalls(t)
	p := harmony
	p.Tools, p.MustCall, p.Thinking = strictTools, true, AfterThought // A walk would seldom end a thought.
	for _, text := range grammartest.Walks(t, ruleOf(t, p), 1, 60) {
		got := split(t, p, text)
		if check(text, got); got.content != "" || len(got.calls) != 1 {
			t.Fatalf("%q gives %q", text, got)
		}
	}
	if len(seen) < len(strictTools) {
		t.Errorf("the walks called only %v", seen)
	}
}

func TestGemmaArgumentsKeepToTheirSchema(t *testing.T) {
	p := Plan{Syntax: Gemma4, MustCall: true, OneCall: true, Tools: []Tool{{Name: "f", Parameters: []byte(`{
		"properties": {"z": {"type": "string"}, "a:b": {"const": 1}, "B": {"type": "array", "uniqueItems": true,
			"items": {"enum": ["\"", "<|\"|>", 2]}}}}`)}}}
	call := func(arguments string) string {
		return "<|tool_call>call:f{" + strings.ReplaceAll(arguments, "'", gemmaQuote) + "}<tool_call|>"
	}
	checkPassages(t, []passage{{
		p, map[string]*result{call(`'a:b':1,B:['"',2],z:'\n'`): calls(`f{"a:b": 1, "B": ["\"", 2], "z": "\\n"}`)},
		[]string{
			call(`z:'',B:[]`), call(`a:b:1`), call(`B:['"','"']`), call(`B:[''']`), call(`z:'a'b'`), call(`z:"a"`),
		},
	}})

	p.Tools[0].Parameters = []byte(`{"required": ["a"], "properties": {"a": {"const": "<|\"|>"}}}`)
	if _, err := grammar.Read(p.Format(refuse)); err == nil || !strings.Contains(err.Error(), "cannot be enforced") {
		t.Errorf("a string that cannot be written gives %v", err)
	}
}
