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

// calling passes content on until a call begins, and from there keeps everything for the end.
type calling struct {
	form Form // nil once no call can come
	held []byte
	// begun is set once held starts with what looks like a call.
	begun bool
}

func (c *calling) write(text string, last bool) (content string, calls []Call) {
	if c.form == nil {
		return text, nil
	}
	c.held = append(c.held, text...)
	switch {
	case last:
		return c.form.parse(string(c.held))
	case c.begun:
		return "", nil
	}
	text = string(c.held)
	at, outlook := c.form.find(text)
	c.held, c.begun = c.held[at:], outlook == begun
	if outlook == impossible {
		c.form = nil
	}
	return text[:at], nil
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
