package turn

import (
	"fmt"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"hunch/internal/grammar"
	"hunch/internal/grammar/grammartest"
	"hunch/internal/grammar/regex"
	"hunch/internal/grammar/schema"
)

var syntaxes = map[string]*Syntax{
	"hermes": Hermes, "llama3": Llama3, "mistral": Mistral, "pythonic": Pythonic, "qwen3_coder": Qwen3Coder,
	"plain": Plain,
}

var strictTools = []Tool{
	{Name: "now", Strict: true},
	{Name: "ring", Strict: true, Parameters: []byte(`{"type": "object", "required": ["bell"], "properties": {
		"bell": {"type": "integer", "minimum": 1, "maximum": 8}, "loud": {"type": "boolean"},
		"tune": {"enum": ["a\"b", "true", "</parameter>", 7, null]}}, "additionalProperties": false}`)},
	{Name: "ring.all", Strict: true, Parameters: []byte(`{"required": ["note", "tree"], "properties": {
		"note": {"anyOf": [{"type": "string", "maxLength": 4}, {"type": "number", "minimum": 10}]},
		"code": {"type": "string", "pattern": "^[0-9\\n<]{2,3}$"}, "tree": {"$ref": "#/$defs/tree"}},
		"additionalProperties": {"type": "integer"},
		"$defs": {"tree": {"type": "array", "maxItems": 2, "items": {"anyOf": [{"$ref": "#/$defs/tree"},
			{"type": "string"}, {"type": "object", "additionalProperties": {"type": "null"}}]}}}}`)},
}

func refuse(field, format string, args ...any) error {
	return fmt.Errorf(field+": "+format, args...)
}

func ruleOf(t *testing.T, p Plan) *grammar.Rule {
	t.Helper()
	rule, err := grammar.Read(p.Format(refuse))
	if err != nil {
		t.Fatal(err)
	}
	return rule
}

func validator(t *testing.T, text string) func(instance string) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	compiler := jsonschema.NewCompiler()
	if err != nil || compiler.AddResource("urn:test", document) != nil {
		t.Fatal("bad schema", text)
	}
	compiled := compiler.MustCompile("urn:test")
	return func(instance string) error {
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(instance))
		if err != nil {
			return err
		}
		return compiled.Validate(value)
	}
}

// validCalls returns a check of a turn's calls against strictTools, and the names that it has seen.
func validCalls(t *testing.T) (check func(text string, got result), seen map[string]bool) {
	t.Helper()
	validators, seen := map[string]func(string) error{}, map[string]bool{}
	for _, tool := range strictTools {
		if tool.Parameters == nil {
			tool.Parameters = []byte(`{"const": {}}`)
		}
		validators[tool.Name] = validator(t, string(tool.Parameters))
	}
	return func(text string, got result) {
		t.Helper()
		for _, call := range got.calls {
			name, arguments, _ := strings.Cut(call, "{")
			if seen[name] = true; validators[name] == nil {
				t.Fatalf("%q calls %q", text, name)
			}
			if err := validators[name]("{" + arguments); err != nil {
				t.Fatalf("%q gives %q: %v", text, call, err)
			}
		}
	}, seen
}

func TestForcedWalksAreValidCalls(t *testing.T) {
	for name, syntax := range syntaxes {
		t.Run(name, func(t *testing.T) {
			check, seen := validCalls(t)
			most := 0
			for _, p := range []Plan{
				{Tools: strictTools}, {Tools: strictTools, OneCall: true}, {Tools: strictTools[2:], OneCall: true},
			} {
				p.Syntax, p.MustCall = syntax, true
				for _, text := range grammartest.Walks(t, ruleOf(t, p), 1, 60) {
					// The splitter is not told of OneCall, and so drops no call: the grammar has to see to it.
					reader := p
					reader.OneCall = false
					got := split(t, reader, text)
					if check(text, got); got.content != "" || len(got.calls) == 0 || p.OneCall && len(got.calls) > 1 {
						t.Fatalf("%q gives %q", text, got)
					}
					most = max(most, len(got.calls))
				}
			}
			if len(seen) < len(strictTools) || most < 2 {
				t.Errorf("the walks called only %v, and at most %d at once", seen, most)
			}
		})
	}
}

// A walk seldom spells a tag by chance, so these put free text around the calls of forced walks.
func TestStrictCallsAmidText(t *testing.T) {
	for name, syntax := range syntaxes {
		if syntax == Plain {
			continue
		}
		t.Run(name, func(t *testing.T) {
			check, _ := validCalls(t)
			p := Plan{Syntax: syntax, Tools: strictTools, MustCall: true, OneCall: true}
			walks := grammartest.Walks(t, ruleOf(t, p), 2, 12)
			p.Thinking, p.MustCall, p.OneCall = BeforeThought, false, false
			free, err := grammartest.Compile(ruleOf(t, p))
			if err != nil {
				t.Fatal(err)
			}
			for _, call := range walks {
				call = strings.TrimPrefix(strings.TrimLeft(call, space), syntax.openings[0])
				if !strings.HasPrefix(call, pythonTag) {
					call = syntax.openings[0] + call
				}
				wrong := strings.Replace(strings.Replace(call, "ring", "sing", 1), "now", "then", 1)
				for _, around := range []string{"%s", "So: %s Done.", "<think>a</think>\n%s", "<think>a%s"} {
					text := fmt.Sprintf(around, call)
					got := split(t, p, text)
					if accepted, _ := free.Accepts(text); !accepted || len(got.calls) != 1 {
						t.Fatalf("%q is accepted: %v, and gives %q", text, accepted, got)
					}
					check(text, got)
					if accepted, _ := free.Accepts(fmt.Sprintf(around, wrong)); accepted {
						t.Fatalf("%q is accepted", fmt.Sprintf(around, wrong))
					}
				}
			}
		})
	}
}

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
	for _, c := range []struct {
		plan    Plan
		allowed map[string]*result // nil: all of it is content
		barred  []string
	}{
		{
			Plan{Thinking: BeforeThought, Answer: yes},
			map[string]*result{
				"yes": nil, "<think>no</think>\n\nyes": {"no", "yes", nil}, "<think></think>yes": {"", "yes", nil},
			},
			[]string{"<think>yes", "<think>a</think>", "<think>a</think>no", "<think>a</think>b</think>yes"},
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
	} {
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
