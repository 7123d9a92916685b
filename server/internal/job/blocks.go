package job

import (
	"encoding/json"
	"strings"

	"hunch/engine"
)

// Kind is what a block holds.
type Kind int

// The kinds.
const (
	Thought Kind = iota
	Text
	Call
)

// Block is a stretch of a turn that is all of one kind.
type Block struct {
	Kind Kind
	// Index counts the turn's blocks from 0.
	Index int
	// CallID and Name are a call's.
	CallID, Name string
	// Cut is set if the output reached its length in this block.
	Cut  bool
	text strings.Builder
}

// Text is what has come so far. A call's is its arguments.
func (b *Block) Text() string { return b.text.String() }

// Arguments returns a call's as an object, which is empty if the model broke off or wrote none.
func (b *Block) Arguments() json.RawMessage {
	if value := usableArguments(b.Text()); value != nil {
		return json.RawMessage(value)
	}
	return json.RawMessage("{}")
}

// BlockWriter hears of one block after another. Its Grow never gets an empty text.
type BlockWriter interface {
	Begin(b *Block)
	Grow(b *Block, text string)
	End(b *Block)
}

// Blocks divides the events of one choice, for the dialects whose reply is a list of typed parts. The zero value is
// ready to use.
type Blocks struct {
	// All has one at least once the choice has finished: clients take a first part for granted.
	All []*Block
	// Tokens are those of the output.
	Tokens []int32
}

// Add takes the choice's next event.
func (s *Blocks) Add(e Event, w BlockWriter) {
	s.Tokens = append(s.Tokens, e.Tokens...)
	s.write(Thought, e.Reasoning, w)
	s.write(Text, e.Content, w)
	for _, part := range e.Calls {
		if part.ID != "" {
			s.begin(&Block{Kind: Call, CallID: part.ID, Name: part.Name}, w)
		}
		s.write(Call, part.Arguments, w)
	}
	if e.Finish == "" {
		return
	}
	if s.All == nil {
		s.begin(&Block{Kind: Text}, w)
	}
	s.last().Cut = e.Finish == engine.FinishLength
	w.End(s.last())
}

func (s *Blocks) last() *Block { return s.All[len(s.All)-1] }

func (s *Blocks) begin(b *Block, w BlockWriter) {
	if s.All != nil {
		w.End(s.last())
	}
	b.Index, s.All = len(s.All), append(s.All, b)
	w.Begin(b)
}

func (s *Blocks) write(kind Kind, text string, w BlockWriter) {
	if text == "" {
		return
	}
	if s.All == nil || s.last().Kind != kind {
		s.begin(&Block{Kind: kind}, w)
	}
	s.last().text.WriteString(text)
	w.Grow(s.last(), text)
}

// Unheard is the [BlockWriter] of a reply that is not streamed.
type Unheard struct{}

// Begin does nothing.
func (Unheard) Begin(*Block) {}

// Grow does nothing.
func (Unheard) Grow(*Block, string) {}

// End does nothing.
func (Unheard) End(*Block) {}
