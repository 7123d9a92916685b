package turn

import (
	"crypto/rand"
	"strings"
	"unicode/utf8"

	"hunch/internal/grammar"
)

// Tool is a function that a model may call.
type Tool struct {
	Name, Description string
	// Parameters is the JSON Schema of its arguments, or nil.
	Parameters []byte
	// Strict holds the arguments to that schema even where the model is free to make no call.
	Strict bool
	// Field is where the request has the schema, such as "tools[2].function.parameters". Refusals name it.
	Field string
}

// Syntax is a way of writing tool calls. Each has a file with its parser and its grammar, and the parser reads every
// text of the grammar as the calls that it spells.
type Syntax struct {
	// A group of calls follows one of the openings. tags has all that may be special tokens.
	openings, tags []string
	// ends are the tags that a model writes when it waits for the results.
	ends []string
	// untagged, unless nil, is how a group begins that has no opening. The parser must take nothing else for one.
	untagged *grammar.Rule
	// repeats is set if each parallel call is a group of its own.
	repeats bool
	// name, unless empty, is what a tool's name has to be, since the syntax cannot quote one.
	name word
	// untyped is set if it takes the schema to tell the type of an argument.
	untyped bool
	// idLength, unless 0, is the length that the chat template demands of a call's id.
	idLength int

	// read reads a group after its opening, and reports whether a call began.
	read func(r *reading) bool
	// group is the grammar of what read reads, and arguments that of one tool's.
	group     func(tools []callee, one bool) *grammar.Rule
	arguments func(schema []byte) (*grammar.Rule, error)
}

// callee is a tool as a grammar has it.
type callee struct {
	name      string
	arguments *grammar.Rule
}

func (s *Syntax) newID() string {
	if s.idLength > 0 {
		return rand.Text()[:s.idLength]
	}
	return "call_" + rand.Text()
}

// IDLength returns the length that the model's chat template demands of a call's id, or 0. s may be nil.
func (s *Syntax) IDLength() int {
	if s == nil {
		return 0
	}
	return s.idLength
}

// word is a name without quotes. It is given as the ASCII characters that end it.
type word string

func (w word) read(r *reading) string { return r.spanUntil(string(w)) }

func (w word) fits(name string) bool { return !strings.ContainsAny(name, string(w)) }

func (w word) rule() *grammar.Rule {
	char := grammar.Without(grammar.Chars(0, utf8.MaxRune), texts(strings.Split(string(w), "")...))
	return grammar.Repeat(char, 1, grammar.Unbounded)
}

var (
	spaceChar = texts(strings.Split(space, "")...)
	anySpace  = grammar.Repeat(spaceChar, 0, grammar.Unbounded)
	// pad is the white space that a grammar allows around a call. It is bounded, so that a model cannot pad for ever.
	pad = grammar.Repeat(spaceChar, 0, 2)
	// blank is the space after a comma or a colon.
	blank = grammar.Optional(grammar.Text(" "))
)

// texts is any one of them.
func texts(each ...string) *grammar.Rule { return anyOf(each, grammar.Text) }

func anyOf[T any](items []T, rule func(T) *grammar.Rule) *grammar.Rule {
	parts := make([]*grammar.Rule, len(items))
	for i, item := range items {
		parts[i] = rule(item)
	}
	return grammar.Choice(parts...)
}

// spaced is all that [scanner.words] takes.
func spaced(words ...string) *grammar.Rule {
	var parts []*grammar.Rule
	for _, word := range words {
		parts = append(parts, anySpace, grammar.Text(word))
	}
	return grammar.Sequence(parts...)
}

// several is an item, and unless one is set any number more, each after a separator.
func several(item, separator *grammar.Rule, one bool) *grammar.Rule {
	if one {
		return item
	}
	return grammar.Sequence(item, grammar.Repeat(grammar.Sequence(separator, item), 0, grammar.Unbounded))
}

// listOf is [several] in square brackets, with commas between them.
func listOf(item *grammar.Rule, one bool) *grammar.Rule {
	return grammar.Sequence(
		grammar.Text("["), pad, several(item, grammar.Sequence(grammar.Text(","), pad), one), pad, grammar.Text("]"))
}
