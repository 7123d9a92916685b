package turn

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var (
	thinker = Options{Reasoning: true}
	hermes  = Options{Reasoning: true, Calls: Hermes{}}
	llama   = Options{Calls: Llama3{}}
)

// split joins what the pieces of a turn give.
func split(o Options, pieces ...string) (whole Piece) {
	s := NewSplitter(o)
	for i, text := range pieces {
		p := s.Write(text, i == len(pieces)-1)
		whole = Piece{whole.Reasoning + p.Reasoning, whole.Content + p.Content, append(whole.Calls, p.Calls...)}
	}
	return whole
}

func TestTurns(t *testing.T) {
	const tide = `{"name": "tide", "arguments": {"z": 1.0, "a": "é"}}`
	tideCall := Call{"tide", `{"z": 1.0, "a": "é"}`}
	for _, c := range []struct {
		options Options
		text    string
		want    *Piece // nil: all of it is content
	}{
		{Options{}, "<think>a</think><tool_call>" + tide + "</tool_call>", nil},

		{thinker, "\n<think>\na < b\n</think>\n\nYes.", &Piece{Reasoning: "\na < b\n", Content: "\n\nYes."}},
		{thinker, "<think>cut short </thi", &Piece{Reasoning: "cut short </thi"}},
		{thinker, "Write <think>a</think>.", nil},
		{thinker, " <thi", nil},
		{
			Options{Reasoning: true, Thinking: OpensThinking("assistant\n<think>\n")}, "a</think>b",
			&Piece{Reasoning: "a", Content: "b"},
		},
		{Options{Reasoning: true, Thinking: OpensThinking("<think>\n\n</think>\n\n")}, "a</think>b", nil},

		{hermes, "<tool_call>\n" + tide + "\n</tool_call>", &Piece{Calls: []Call{tideCall}}},
		{hermes, "<tool_call>" + tide, &Piece{Calls: []Call{tideCall}}},
		{
			hermes, "<think>a</think>\n\nWait.\n<tool_call>" + tide +
				"</tool_call>\n<tool_call>{\"name\":\"now\"}</tool_call>\n",
			&Piece{"a", "\n\nWait.", []Call{tideCall, {"now", "{}"}}},
		},
		{
			hermes, `<tool_call>{"arguments":{"s":"</tool_call>}"},"name":"say"}</tool_call>Done.`,
			&Piece{Content: "Done.", Calls: []Call{{"say", `{"s":"</tool_call>}"}`}}},
		},
		{
			hermes, "<tool_call>oops</tool_call> <tool_call>" + tide + "</tool_call>",
			&Piece{Content: "<tool_call>oops</tool_call>", Calls: []Call{tideCall}},
		},
		{hermes, "<think><tool_call>" + tide, &Piece{Reasoning: "<tool_call>" + tide}},
		{hermes, "Wait. \n<tool_call>" + tide[:30], nil},
		{hermes, `<tool_call>{"name":"f","arguments":[1]}</tool_call>`, nil},
		{hermes, "1 < 2 <tool_ca", nil},
		{hermes, tide + " \n", nil},

		{llama, `{"name": "now", "parameters": {}}`, &Piece{Calls: []Call{{"now", "{}"}}}},
		{llama, "<|python_tag|>" + tide + "; " + tide + "\n", &Piece{Calls: []Call{tideCall, tideCall}}},
		{llama, `{"name": "Ada", "born": 1815}`, nil},
		{llama, "Like this: " + tide, nil},
		{llama, tide + " is how.", nil},
		{llama, tide[:30], nil},
		{llama, " ", nil},
		{llama, "", nil},
	} {
		want := Piece{Content: c.text}
		if c.want != nil {
			want = *c.want
		}
		cuts := [][]string{{c.text}, append(strings.Split(c.text, ""), "")}
		for at := range c.text {
			cuts = append(cuts, []string{c.text[:at], c.text[at:]})
		}
		for _, pieces := range cuts {
			if got := split(c.options, pieces...); !reflect.DeepEqual(got, want) {
				t.Errorf("%q:\n got %q\nwant %q", pieces, got, want)
				break
			}
		}
	}
}

func TestOnlyWhatMayBeATagIsHeldBack(t *testing.T) {
	for _, c := range []struct {
		options Options
		text    string
		want    Piece
	}{
		{hermes, "<think>a <b </th", Piece{Reasoning: "a <b "}},
		{hermes, "a <b <tool", Piece{Content: "a <b"}},
		{hermes, "a <tool_call>b", Piece{Content: "a"}},
		{llama, "a {", Piece{Content: "a {"}},
		{llama, " {", Piece{}},
	} {
		if got := NewSplitter(c.options).Write(c.text, false); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%q: got %q, want %q", c.text, got, c.want)
		}
	}
}

func TestCutsChangeNothing(t *testing.T) {
	words := rapid.SampledFrom([]string{
		thinkOpen, thinkClose, callOpen, callClose, pythonTag, `{"name":"f","parameters":{}}`,
		"<", "</", "<t", "{", "}", `"`, ";", " ", "\n", "a",
	})
	rapid.Check(t, func(t *rapid.T) {
		options := rapid.SampledFrom([]Options{thinker, hermes, llama}).Draw(t, "options")
		text := strings.Join(rapid.SliceOf(words).Draw(t, "words"), "")
		var pieces []string
		for rest := text; rest != ""; {
			size := rapid.IntRange(0, len(rest)).Draw(t, "size")
			pieces, rest = append(pieces, rest[:size]), rest[size:]
		}
		if got, want := split(options, append(pieces, "")...), split(options, text); !reflect.DeepEqual(got, want) {
			t.Fatalf("%q:\n got %q\nwant %q", pieces, got, want)
		}
	})
}

func FuzzTurn(f *testing.F) {
	f.Add(`<think>a</think> b <tool_call>{"name":"f","arguments":{"a":"}"}}</tool_call>`, uint(9))
	f.Add(`<|python_tag|>{"name":"f","parameters":{}}; {`, uint(3))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		cut %= uint(len(text) + 1)
		for _, options := range []Options{hermes, llama} {
			whole := split(options, text)
			if got := split(options, text[:cut], text[cut:], ""); !reflect.DeepEqual(got, whole) {
				t.Errorf("got %q, and uncut %q", got, whole)
			}
			for _, call := range whole.Calls {
				if !json.Valid([]byte(call.Arguments)) {
					t.Errorf("the arguments %q are not JSON", call.Arguments)
				}
			}
		}
	})
}
