// Package turn splits what a model writes in its turn into reasoning, content and tool calls. The result never depends
// on how the text was cut into pieces, so a stream gives what a whole reply gives.
package turn

import "strings"

const space = " \t\r\n"

// Options say what to look for. Under the zero value everything is content.
type Options struct {
	// Reasoning takes out a <think> block that opens the turn.
	Reasoning bool
	// Thinking starts the turn inside that block. See [OpensThinking].
	Thinking bool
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
		if o.Thinking {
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

// possibleStart returns where a tag may be beginning at the end of a text, or else the text's length. A tag's first
// byte does not occur in it again.
func possibleStart(text, tag string) int {
	if at := strings.LastIndexByte(text, tag[0]); at >= 0 && strings.HasPrefix(tag, text[at:]) {
		return at
	}
	return len(text)
}
