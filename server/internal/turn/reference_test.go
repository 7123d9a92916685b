package turn

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"hunch/internal/grammar/grammartest"
)

// referenceCase is a reply that scripts/turn_reference.py wrote, with the end of its prompt and what it was made of.
type referenceCase struct {
	Source, Parser, Prompt, Text, Reasoning, Content string

	Calls []referenceCall
	// Python is set if it has that language's constants, for which a grammar has JSON's.
	Python bool
}

type referenceCall struct {
	Name      string
	Arguments any
}

func readReference(t *testing.T) (tools []Tool, cases []referenceCase) {
	t.Helper()
	data, err := os.ReadFile("testdata/reference.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	first, rest, _ := strings.Cut(string(data), "\n")
	var head struct {
		Tools []struct {
			Name       string
			Parameters json.RawMessage
		}
	}
	decode(t, first, &head)
	for _, tool := range head.Tools {
		tools = append(tools, Tool{Name: tool.Name, Parameters: tool.Parameters, Strict: true})
	}
	for line := range strings.Lines(rest) {
		var c referenceCase
		decode(t, line, &c)
		cases = append(cases, c)
	}
	if len(cases) == 0 {
		t.Fatal("no reference")
	}
	return tools, cases
}

func decode(t *testing.T, text string, value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
}

func TestRepliesAsTheirFamiliesSpellThem(t *testing.T) {
	tools, cases := readReference(t)
	parsers := map[string]Plan{"gemma4": gemma, "harmony": harmony, "qwen3_coder": coder}
	for _, c := range cases {
		t.Run(c.Source, func(t *testing.T) {
			p := parsers[c.Parser]
			p.Thinking, p.Tools = p.Marks.After(c.Prompt), tools
			got := split(t, p, c.Text)
			checkExamples(t, []example{{p, c.Text, &got}})

			calls := []referenceCall{}
			for _, call := range got.calls {
				name, arguments, _ := strings.Cut(call, "{")
				calls = append(calls, referenceCall{Name: name})
				decode(t, "{"+arguments, &calls[len(calls)-1].Arguments)
			}
			// Templates put line ends of their own around a text, and take away those that it had.
			same := func(a, b string) bool { return strings.Trim(a, "\n") == strings.Trim(b, "\n") }
			if !same(got.reasoning, c.Reasoning) || !same(got.content, c.Content) ||
				!reflect.DeepEqual(calls, c.Calls) {
				t.Errorf("got %q, want %+v", got, c)
			}

			if grammartest.Accepts(t, ruleOf(t, p), c.Text) == c.Python {
				t.Errorf("%q under strict tools: accepted is %v", c.Text, c.Python)
			}
			p.MustCall = true
			if want := c.Content == "" && !c.Python; grammartest.Accepts(t, ruleOf(t, p), c.Text) != want {
				t.Errorf("%q where a call is required: accepted is %v", c.Text, !want)
			}
		})
	}
}
