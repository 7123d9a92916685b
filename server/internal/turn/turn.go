// Package turn knows the shape of a model's turn: thinking, then an answer or tool calls in the model's own syntax. It
// reads a turn as it is written, and makes the grammar that holds a model to one.
//
// The result of reading never depends on how the text was cut into pieces, so a stream gives what a whole reply gives.
package turn

import (
	"iter"

	"hunch/internal/grammar"
	"hunch/internal/grammar/schema"
)

// Plan is what a turn may hold. Under the zero value everything is content.
type Plan struct {
	Thinking Thinking
	// Marks are those around the thinking, unless it is [Unsplit].
	Marks Marks

	// Syntax is that of calls, or nil if the model may make none.
	Syntax *Syntax
	// Tools are those that it may call.
	Tools []Tool
	// MustCall leaves it no other answer, and OneCall no second call.
	MustCall, OneCall bool
	// Forbidden says that the model sees tools and has no Syntax for them, since it may call none.
	Forbidden bool

	// Answer, if set, is the format of an answer that is not a call. Refusals call it AnswerField.
	Answer      *grammar.Format
	AnswerField string
	// BadWords may be nowhere in the text.
	BadWords []string
	// Hidden lists those of [Plan.Tags] that are in the text only for the splitter's sake, and are no content.
	Hidden []string
}

// Tags lists what the splitter has to see, even where a tokenizer counts it among its special tokens.
func (p Plan) Tags() (tags []string) {
	if p.Thinking != Unsplit {
		tags = append(tags, p.Marks.tags()...)
	}
	if p.Syntax != nil {
		tags = append(tags, p.Syntax.tags...)
	}
	return tags
}

// Ends lists the tags that end a turn, which a checkpoint may not count among its end tokens.
func (p Plan) Ends() []string {
	switch {
	case p.Marks == Channels:
		return []string{harmonyCall, harmonyReturn}
	case p.Syntax != nil:
		return p.Syntax.ends
	}
	return nil
}

// Piece is a stretch of a turn. Its parts were written in the order of its fields.
type Piece struct {
	Reasoning, Content string
	Calls              []Call
}

// Call is a tool call, or the next part of one. A call's parts follow each other with nothing else between them.
type Call struct {
	// Index counts the turn's calls from 0.
	Index int
	// ID and Name are set in a call's first part alone.
	ID, Name string
	// Arguments, once all parts are joined, is a JSON object, unless the model broke off or wrote it wrongly.
	Arguments string
}

// Reader is what the splitters of one plan share.
type Reader struct {
	thinking Thinking
	marks    Marks
	mayThink bool
	syntax   *Syntax
	// tools has each one's schema if the syntax needs that, and else nil.
	tools   map[string][]byte
	oneCall bool
	hidden  []string
	// A grammar holds the calls, or the answer.
	callsHeld, answerHeld bool
}

// NewReader prepares to read turns.
func NewReader(p Plan) *Reader {
	r := &Reader{
		thinking: p.Thinking, marks: p.Marks, mayThink: p.mayThink(), syntax: p.Syntax, oneCall: p.OneCall,
		hidden: p.Hidden, callsHeld: p.holdsCalls(), answerHeld: p.Answer != nil && !p.MustCall,
	}
	if p.Syntax != nil {
		r.tools = make(map[string][]byte, len(p.Tools))
		for _, tool := range p.Tools {
			if r.tools[tool.Name] = nil; p.Syntax.untyped {
				r.tools[tool.Name] = tool.Parameters
			}
		}
	}
	return r
}

// KeepsSchemas reports whether the reader refers to those of its plan.
func (r *Reader) KeepsSchemas() bool { return r.syntax != nil && r.syntax.untyped }

// reading is one turn that is being read. Its methods are a parser that pulls text from the scanner, and so cannot
// tell how that text arrived.
type reading struct {
	*Reader
	scanner
	output
	// broken is set if the last call's arguments did not come to their end.
	broken bool
	// types are those of the tools that have been called.
	types map[string]*schema.Parameters
}

func (r *reading) parameters(tool string) *schema.Parameters {
	if r.types == nil {
		r.types = map[string]*schema.Parameters{}
	}
	if r.types[tool] == nil {
		r.types[tool] = schema.ReadParameters(r.tools[tool], false)
	}
	return r.types[tool]
}

// Splitter reads one turn. It runs the parser as a coroutine, which pauses whenever it needs more text.
type Splitter struct {
	reading reading
	resume  func() (struct{}, bool)
	stop    func()
}

// NewSplitter returns a splitter at the start of a turn. It must be closed.
func (r *Reader) NewSplitter() *Splitter { return &Splitter{reading: reading{Reader: r}} }

// Write takes more text, and holds back what may be part of a tag or begin a call until last is set. It returns at
// least one piece, and more only where the text leaves the order of a piece's fields.
func (s *Splitter) Write(text string, last bool) []Piece {
	r := &s.reading
	if r.thinking == Unsplit && r.syntax == nil {
		return []Piece{{Content: text}}
	}
	if s.resume == nil {
		s.resume, s.stop = iter.Pull(func(pause func(struct{}) bool) {
			if r.pause = pause; r.marks == Channels {
				r.readMessages()
				return
			}
			r.readThinking()
			r.readAnswer()
		})
	}
	r.text, r.ended = append(r.text, text...), last
	s.resume()
	return r.takePieces()
}

// Close frees a splitter, whether or not its turn has ended.
func (s *Splitter) Close() {
	if s.stop != nil {
		s.stop()
	}
}
