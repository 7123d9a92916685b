// Package turn splits what a model writes in its turn into reasoning, content and tool calls. The result never depends
// on how the text was cut into pieces, so a stream gives what a whole reply gives.
package turn

import "strings"

const (
	thinkOpen, thinkClose = "<think>", "</think>"
	space                 = " \t\r\n"
)

// Options say what to look for. Under the zero value everything is content.
type Options struct {
	// Reasoning takes out a <think> block that opens the turn.
	Reasoning bool
	// Prompt is what the turn continues. Some templates end it by opening the block themselves.
	Prompt string
	// Calls is the form of the model's tool calls, or nil.
	Calls Form
}

// Piece is what a turn has gained.
type Piece struct {
	Reasoning, Content string
	// Calls come in the last piece only: until a call is complete it may turn out to be content.
	Calls []Call
}

// Splitter reads one turn.
type Splitter struct {
	thinking thinking
	calling  calling
}

// NewSplitter returns a splitter at the start of a turn.
func NewSplitter(o Options) *Splitter {
	s := &Splitter{thinking: thinking{phase: afterThinking}, calling: calling{form: o.Calls}}
	if o.Reasoning {
		s.thinking.phase = beforeThinking
		if strings.HasSuffix(strings.TrimRight(o.Prompt, space), thinkOpen) {
			s.thinking.phase = inThinking
		}
	}
	return s
}

// Write takes more text, and holds back what may be part of a tag or of a call until last is set.
func (s *Splitter) Write(text string, last bool) (p Piece) {
	p.Reasoning, text = s.thinking.write(text, last)
	p.Content, p.Calls = s.calling.write(text, last)
	return p
}

type phase int

const (
	beforeThinking phase = iota
	inThinking
	afterThinking
)

type thinking struct {
	phase phase
	held  string
}

func (t *thinking) write(text string, last bool) (reasoning, rest string) {
	text, t.held = t.held+text, ""
	if t.phase == beforeThinking {
		switch start := strings.TrimLeft(text, space); {
		case strings.HasPrefix(start, thinkOpen):
			t.phase, text = inThinking, start[len(thinkOpen):]
		case strings.HasPrefix(thinkOpen, start) && !last:
			t.held = text
			return "", ""
		default:
			t.phase = afterThinking
		}
	}
	if t.phase == afterThinking {
		return "", text
	}
	reasoning, rest, closed := strings.Cut(text, thinkClose)
	if closed {
		t.phase = afterThinking
	} else if !last {
		at := possibleStart(text, thinkClose)
		reasoning, t.held = text[:at], text[at:]
	}
	return reasoning, rest
}

// possibleStart returns where a tag may be beginning at the end of a text, or else the text's length. A tag's first
// byte does not occur in it again.
func possibleStart(text, tag string) int {
	if at := strings.LastIndexByte(text, tag[0]); at >= 0 && strings.HasPrefix(tag, text[at:]) {
		return at
	}
	return len(text)
}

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
