package turn

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var (
	thinker  = Plan{Thinking: BeforeThought}
	hermes   = Plan{Thinking: BeforeThought, Syntax: Hermes}
	llama    = Plan{Syntax: Llama3, Hidden: []string{pythonTag}}
	mistral  = Plan{Syntax: Mistral, Hidden: Mistral.tags}
	pythonic = Plan{Syntax: Pythonic}
	harmony  = Plan{Thinking: BeforeThought, Marks: Channels, Syntax: Harmony, Hidden: harmonyTags}
	gemma    = Plan{Thinking: BeforeThought, Marks: ThoughtBlock, Syntax: Gemma4}
	granite  = Plan{Thinking: BeforeThought, Marks: Phrases, Syntax: Granite}
	coder    = Plan{Thinking: BeforeThought, Syntax: Qwen3Coder, Tools: []Tool{{Name: "f", Parameters: []byte(`{
		"properties": {"text": {"type": "string"}, "count": {"type": "integer"}, "on": {"type": "boolean"},
			"note": {"type": ["string", "null"]}, "list": {"type": "array"}}}`)}}}
)

// result is what the pieces of a turn give. Each call is its name and its arguments.
type result struct {
	reasoning, content string
	calls              []string
}

func calls(each ...string) *result { return &result{calls: each} }

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// add also holds the pieces to their order: no call goes on after content.
func (r *result) add(t failer, open *bool, pieces []Piece) {
	t.Helper()
	for _, p := range pieces {
		r.reasoning, r.content, *open = r.reasoning+p.Reasoning, r.content+p.Content, *open && p.Content == ""
		for _, part := range p.Calls {
			if part.Name != "" {
				r.calls, *open = append(r.calls, part.Name), true
			}
			if !*open || part.Index != len(r.calls)-1 || (part.ID == "") != (part.Name == "") {
				t.Fatalf("%+v is out of place after %q", part, *r)
			}
			r.calls[part.Index] += part.Arguments
		}
	}
}

func split(t failer, p Plan, texts ...string) (whole result) {
	t.Helper()
	s, open := NewReader(p).NewSplitter(), false
	defer s.Close()
	for i, text := range texts {
		whole.add(t, &open, s.Write(text, i == len(texts)-1))
	}
	return whole
}

type example struct {
	plan Plan
	text string
	want *result // nil: all of it is content
}

// checkExamples reads each whole, a character at a time, and cut in two at every place.
func checkExamples(t *testing.T, examples []example) {
	t.Helper()
	for _, c := range examples {
		want := result{content: c.text}
		if c.want != nil {
			want = *c.want
		}
		cuts := [][]string{{c.text}, append(strings.Split(c.text, ""), "")}
		for at := range c.text {
			cuts = append(cuts, []string{c.text[:at], c.text[at:]})
		}
		for _, pieces := range cuts {
			if got := split(t, c.plan, pieces...); !reflect.DeepEqual(got, want) {
				t.Errorf("%q:\n got %q\nwant %q", pieces, got, want)
				break
			}
		}
	}
}

func TestCallsStreamAsTheyAreWritten(t *testing.T) {
	for _, c := range []example{
		{hermes, "<think>a <b </th", &result{reasoning: "a <b "}},
		{hermes, "<think>Use <tool_call> tags", &result{reasoning: "Use <tool_call> tags"}},
		{hermes, "<think>a<tool_call>" + tide + "</tool_call> or", &result{reasoning: "a"}},
		{hermes, "a <b <tool", &result{content: "a <b"}},
		{hermes, `a <tool_call>{"name": "f", `, &result{content: "a"}},
		{hermes, `<tool_call>{"name": "f", "arguments": {"a": "b`, calls(`f{"a": "b`)},
		{llama, "a {", &result{content: "a {"}},
		{llama, " {", &result{}},
		{llama, `{"name": "f", "parameters": {"a`, calls(`f{"a`)},
		{mistral, `[TOOL_CALLS]f[ARGS]{"a`, calls(`f{"a`)},
		{pythonic, `[f(a='b`, calls(`f{"a": "b`)},
		{coder, "<tool_call>\n<function=f>\n<parameter=text>\nb\n<", calls(`f{"text": "b`)},
		{harmony, analysis + "a <b <|en", &result{reasoning: "a <b "}},
		{harmony, final + "a", &result{content: "a"}},
		{harmony, toRing + `{"a`, calls(`ring{"a`)},
		{gemma, `<|tool_call>call:f{a:<|"|>b<|`, calls(`f{"a": "b`)},
		{granite, `<|tool_call|>[{"name": "f", "arguments": {"a`, calls(`f{"a`)},
	} {
		var got result
		s := NewReader(c.plan).NewSplitter()
		if got.add(t, new(false), s.Write(c.text, false)); !reflect.DeepEqual(got, *c.want) {
			t.Errorf("%q: got %q, want %q", c.text, got, *c.want)
		}
		s.Close()
	}
}

var plans = []Plan{thinker, hermes, llama, mistral, pythonic, coder, harmony, gemma, granite}

func TestCutsChangeNothing(t *testing.T) {
	words := rapid.SampledFrom([]string{
		thinkOpen, thinkClose, callOpen, callClose, pythonTag, `{"name":"f","parameters":{`, "}}",
		"<", "</", "<t", "{", "}", `"`, `\`, ";", " ", "\n", "a", "[", "]", ")", "'", ",",
		mistralCalls, "f[ARGS]{", "[f(a=", "<function=f>", "<parameter=text>", "<parameter=list>", parameterClose,
		analysis, final, toRing, then, harmonyChannel, harmonyRecipient, harmonyEnd, graniteCalls,
		"<|channel>", "thought", "<channel|>", gemmaOpen + "call:f{a:", gemmaQuote, gemmaClose,
	})
	rapid.Check(t, func(t *rapid.T) {
		plan := rapid.SampledFrom(plans).Draw(t, "plan")
		text := strings.Join(rapid.SliceOf(words).Draw(t, "words"), "")
		var pieces []string
		for rest := text; rest != ""; {
			size := rapid.IntRange(0, len(rest)).Draw(t, "size")
			pieces, rest = append(pieces, rest[:size]), rest[size:]
		}
		if got, want := split(t, plan, append(pieces, "")...), split(t, plan, text); !reflect.DeepEqual(got, want) {
			t.Fatalf("%q:\n got %q\nwant %q", pieces, got, want)
		}
	})
}

func FuzzTurn(f *testing.F) {
	f.Add(`<think>a</think> b <tool_call>{"name":"f","arguments":{"a":"}"}}</tool_call>`, uint(9))
	f.Add(`<|python_tag|>{"name":"f","parameters":{}}; {`, uint(3))
	f.Add(`[f(a=[1, {'b': "\x41"}])][TOOL_CALLS]f[ARGS]{}`, uint(7))
	f.Add("<function=f>\n<parameter=list>\n[1]\n</parameter>\n</function>", uint(20))
	f.Add(analysis+"a"+then+toRing+"{}", uint(30))
	f.Add(`<|channel>thought<channel|><|tool_call>call:f{a:[<|"|>b<|"|>]}<tool_call|>`, uint(50))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		cut %= uint(len(text) + 1)
		for _, plan := range plans {
			whole := split(t, plan, text)
			if got := split(t, plan, text[:cut], text[cut:], ""); !reflect.DeepEqual(got, whole) {
				t.Errorf("got %q, and uncut %q", got, whole)
			}
		}
	})
}
