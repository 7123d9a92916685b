package turn

import (
	"encoding/json"
	"strings"
)

// Call is a tool call.
type Call struct {
	Name string
	// Arguments is a JSON object, spelt as the model wrote it.
	Arguments string
}

// Form is a way of writing tool calls.
type Form interface {
	// find returns how much of an unfinished text is certainly content, and what the rest is.
	find(text string) (at int, rest outlook)
	// parse splits a finished text. Whatever is not a well-formed call stays content.
	parse(text string) (content string, calls []Call)
}

// outlook is the prospect of a call.
type outlook int

const (
	possible outlook = iota
	begun
	impossible
)

// Hermes is the form of Qwen and the Hermes models: any number of these, among other text.
//
//	<tool_call>{"name": "f", "arguments": {...}}</tool_call>
type Hermes struct{}

const callOpen, callClose = "<tool_call>", "</tool_call>"

func (Hermes) find(text string) (int, outlook) {
	at, rest := strings.Index(text, callOpen), begun
	if at < 0 {
		at, rest = possibleStart(text, callOpen), possible
	}
	// White space beside a call is not content.
	return len(strings.TrimRight(text[:at], space)), rest
}

func (Hermes) parse(text string) (string, []Call) {
	var content strings.Builder
	var calls []Call
	for {
		before, after, found := strings.Cut(text, callOpen)
		if !found {
			return content.String() + text, calls
		}
		// The JSON says where the call ends, since a string in it may hold the closing tag.
		call, rest, ok := readCall(after)
		rest, closed := strings.CutPrefix(rest, callClose)
		if !ok || !closed && rest != "" {
			content.WriteString(before + callOpen)
			text = after
			continue
		}
		if call.Arguments == "" {
			call.Arguments = "{}"
		}
		content.WriteString(strings.TrimRight(before, space))
		calls, text = append(calls, call), strings.TrimLeft(rest, space)
	}
}

// Llama3 is the JSON form of Llama 3.1 and later: the whole turn is one or more of these, with semicolons between.
//
//	{"name": "f", "parameters": {...}}
type Llama3 struct{}

// pythonTag may open the turn. It is a special token, so it shows only where those are kept.
const pythonTag = "<|python_tag|>"

func (Llama3) find(text string) (int, outlook) {
	switch start := strings.TrimLeft(text, space); {
	case strings.HasPrefix(start, "{"), strings.HasPrefix(start, pythonTag):
		return 0, begun
	case strings.HasPrefix(pythonTag, start):
		return 0, possible
	}
	return len(text), impossible
}

func (Llama3) parse(text string) (string, []Call) {
	var calls []Call
	for rest := strings.TrimPrefix(strings.TrimLeft(text, space), pythonTag); rest != "" || calls == nil; {
		call, after, ok := readCall(rest)
		// Nothing else marks a call, so an answer that merely has a "name" must not pass for one.
		if !ok || call.Arguments == "" {
			return text, nil
		}
		calls, rest = append(calls, call), strings.TrimLeft(after, ";"+space)
	}
	return "", calls
}

// readCall reads the JSON object that a text starts with, and the white space around it.
func readCall(text string) (call Call, rest string, ok bool) {
	var fields map[string]json.RawMessage
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.Decode(&fields) != nil || json.Unmarshal(fields["name"], &call.Name) != nil || call.Name == "" {
		return Call{}, "", false
	}
	// Models of either form use both words.
	for _, key := range []string{"parameters", "arguments"} {
		if value, given := fields[key]; given {
			call.Arguments = string(value)
		}
	}
	ok = call.Arguments == "" || call.Arguments[0] == '{'
	return call, strings.TrimLeft(text[decoder.InputOffset():], space), ok
}
