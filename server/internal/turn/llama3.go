package turn

import "strings"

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
