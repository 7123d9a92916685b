package turn

import (
	"fmt"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"hunch/internal/grammar"
	"hunch/internal/grammar/grammartest"
	"hunch/internal/grammar/schema"
)

var syntaxes = map[string]*Syntax{
	"hermes": Hermes, "llama3": Llama3, "mistral": Mistral, "pythonic": Pythonic, "qwen3_coder": Qwen3Coder,
	"plain": Plain, "gemma4": Gemma4, "granite": Granite,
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

// walksOf draws texts of a plan's grammar. A walk takes thousands of bytes to spell the tag that ends one of Gemma's
// strings, so a single character stands in for that.
func walksOf(t *testing.T, p Plan, seed uint64, count int) []string {
	t.Helper()
	if p.Syntax != Gemma4 {
		return grammartest.Walks(t, ruleOf(t, p), seed, count)
	}
	short := *Gemma4
	short.arguments, p.Syntax = schema.Delimited("'", gemmaKeyEnds), &short
	walks := grammartest.Walks(t, ruleOf(t, p), seed, count)
	for i, text := range walks {
		walks[i] = strings.ReplaceAll(text, "'", gemmaQuote)
	}
	return walks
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
				for _, text := range walksOf(t, p, 1, 60) {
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
			walks := walksOf(t, p, 2, 12)
			p.Thinking, p.MustCall, p.OneCall = BeforeThought, false, false
			free, err := grammartest.Compile(ruleOf(t, p))
			if err != nil {
				t.Fatal(err)
			}
			for _, call := range walks {
				for _, opening := range syntax.openings {
					call = strings.TrimPrefix(strings.TrimLeft(call, space), opening)
				}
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
