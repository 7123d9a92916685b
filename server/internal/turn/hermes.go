package turn

import "strings"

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
