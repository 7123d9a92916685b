package turn

import (
	"testing"

	"hunch/internal/grammar"
	"hunch/internal/grammar/grammartest"
	"hunch/internal/grammar/regex"
	"hunch/internal/grammar/schema"
)

func regexFormat(pattern string) *grammar.Format {
	return grammar.NewFormat(func() (*grammar.Rule, error) { return regex.Parse(pattern, regex.Options{}) }, pattern)
}

func TestWhatAPlanLetsThrough(t *testing.T) {
	const ring, wrong = `{"name": "ring", "parameters": {"bell": 2}}`, `{"name": "ring", "parameters": {"bell": 9}}`
	const tagged = `<tool_call>{"name": "ring", "arguments": {"bell": 2}}</tool_call>`
	const loose = `<tool_call>{"name": "loose", "arguments": {}}</tool_call>`
	person := grammar.NewFormat(func() (*grammar.Rule, error) {
		return schema.Parse([]byte(`{"properties": {"name": {"type": "string"}}, "type": "object",
			"additionalProperties": false}`))
	})
	yes, anything := regexFormat("yes"), regexFormat("(?s).+")
	mixed := []Tool{strictTools[1], {Name: "loose", Parameters: []byte(`{"required": ["a"]}`)}}
	checkPassages(t, []passage{
		{
			Plan{Thinking: BeforeThought, Answer: yes},
			map[string]*result{
				"yes": nil, "<think>no</think>\n\nyes": {"no", "yes", nil}, "<think></think>yes": {"", "yes", nil},
			},
			[]string{
				" <think></think>yes", "<think>yes", "<think>a</think>", "<think>a</think>no",
				"<think>a</think>b</think>yes",
			},
		},
		{
			Plan{Thinking: InThought, Answer: yes},
			map[string]*result{"a</think>\nyes": {"a", "yes", nil}}, []string{"yes"},
		},
		{Plan{Thinking: AfterThought, Answer: yes}, map[string]*result{"yes": nil}, []string{"<think>a</think>yes"}},
		{Plan{Thinking: AfterThought, Answer: anything}, map[string]*result{"<think>a": nil}, nil},
		{
			Plan{Thinking: BeforeThought, Answer: anything},
			map[string]*result{"\na": nil, "<think>a</think>\n\n\n": {"a", "\n", nil}},
			[]string{"<think>a", " <think>a</think>\n\n", "<think>a</think>\n"},
		},
		{
			Plan{Thinking: InThought, Syntax: Hermes, Tools: mixed, MustCall: true},
			map[string]*result{"a</think>\n\n" + tagged: {"a", "", []string{`ring{"bell": 2}`}}},
			[]string{"a", "a</think>b", "a</think>b" + tagged, "</think>" + loose},
		},
		{
			Plan{Thinking: BeforeThought, Syntax: Hermes, Tools: mixed, OneCall: true},
			map[string]*result{"a < b": nil, loose: calls("loose{}")},
			[]string{"<think>a", tagged + tagged, tagged + "a", "<tool_call>oops"},
		},
		{
			Plan{Syntax: Llama3, Tools: mixed},
			map[string]*result{
				`{"a": 1}`: nil, "Say " + wrong: nil, `{"parameters": {"bell": 9}, "name": "ring"}`: nil,
				ring + "\nI rang it.": {"", "I rang it.", []string{`ring{"bell": 2}`}},
			},
			[]string{wrong, "\n\n\n " + wrong, ring + "; " + wrong, ring + "\n" + wrong},
		},
		{Plan{Syntax: Pythonic, Tools: mixed}, map[string]*result{"[1]": nil}, []string{"[ring(bell=9)]"}},
		{Plan{Syntax: Qwen3Coder, Tools: mixed}, nil, []string{"<function=ring>\n</function>\n</tool_call>"}},
		{
			Plan{Syntax: Llama3, Tools: mixed, Answer: person},
			map[string]*result{`{"name": "ring"}`: nil, ring: calls(`ring{"bell": 2}`)}, []string{"a", wrong},
		},
		{
			Plan{Syntax: Mistral, Tools: mixed, Answer: person},
			map[string]*result{`{"name": "[TOOL_CALLS]ring{}"}`: nil}, nil,
		},
		{Plan{BadWords: []string{"no", "é"}}, map[string]*result{"n o è": nil}, []string{"know", "café"}},
		{
			Plan{Answer: regexFormat("yes|no"), BadWords: []string{"no"}},
			map[string]*result{"yes": nil}, []string{"no", "a"},
		},
	})
}

// passage has texts that a plan's grammar allows, with how they are read, and texts that it bars.
type passage struct {
	plan    Plan
	allowed map[string]*result // nil: all of it is content
	barred  []string
}

func checkPassages(t *testing.T, passages []passage) {
	t.Helper()
	for _, c := range passages {
		rule := ruleOf(t, c.plan)
		for text, want := range c.allowed {
			if checkExamples(t, []example{{c.plan, text, want}}); !grammartest.Accepts(t, rule, text) {
				t.Errorf("%q is barred", text)
			}
		}
		for _, text := range c.barred {
			if grammartest.Accepts(t, rule, text) {
				t.Errorf("%q is let through", text)
			}
		}
	}
}

func TestFreeTurnsHaveNoFormat(t *testing.T) {
	if p := (Plan{Thinking: InThought, Syntax: Hermes, Tools: []Tool{{Name: "f"}}, OneCall: true}); p.Format(
		refuse,
	) != nil {
		t.Error("a turn without a strict tool has a format")
	}
}

func TestOnlyListedArgumentsUnlessTheSchemaHintsAtOthers(t *testing.T) {
	for parameters, want := range map[string]bool{
		`{"type": "object", "properties": {"a": {}}, "required": ["a"]}`: false,
		`{"properties": {"a": {}}, "required": ["b"]}`:                   true,
		`{"properties": {"a": {}}, "additionalProperties": true}`:        true,
		`{"properties": {"a": {}}, "minProperties": 2}`:                  true,
		`{"type": "object"}`: true,
		`{ }`:                true,
	} {
		p := Plan{Syntax: Plain, MustCall: true, Tools: []Tool{{Name: "f", Parameters: []byte(parameters)}}}
		if got := grammartest.Accepts(t, ruleOf(t, p), `{"a": 1, "b": 2}`); got != want {
			t.Errorf("%s takes another argument: %v", parameters, got)
		}
		if grammartest.Accepts(t, ruleOf(t, p), "1") {
			t.Errorf("%s takes a number", parameters)
		}
	}
}
