package grammar

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// Rule is a set of texts. Once its forward rules are defined it never changes, so grammars and goroutines can share
// it. A rule that is used twice is compiled once.
type Rule struct {
	op       op
	text     string
	bytes    byteSet
	parts    []*Rule
	min, max int
	machine  *Machine
	steps    int // see [Took]
}

type op uint8

const (
	opChoice op = iota
	opSequence
	opText
	opTag
	opBytes
	opRepeat
	opBoth
	opWithout
	opMachine
	opForward
	opNonEmpty // made only by the compiler
)

// Unbounded is the most of a [Repeat] that has no end.
const Unbounded = -1

// Text is that text alone.
func Text(text string) *Rule { return &Rule{op: opText, text: text} }

// Tag is the special token with this spelling if the vocabulary has one, and else the text. Only Tag, [Anything],
// [Avoiding] and [Through] let in special tokens.
func Tag(spelling string) *Rule { return &Rule{op: opTag, text: spelling} }

// Sequence is its parts one after another. Without any it is the empty text.
func Sequence(parts ...*Rule) *Rule { return &Rule{op: opSequence, parts: parts} }

// Choice is any of its parts. Without any it has no text at all, and a choice that has it never takes it.
func Choice(parts ...*Rule) *Rule { return &Rule{op: opChoice, parts: parts} }

// Repeat is from least to most of a rule. Large counts cost no more than small ones.
func Repeat(r *Rule, least, most int) *Rule {
	return &Rule{op: opRepeat, parts: []*Rule{r}, min: least, max: most}
}

// Optional is a rule or the empty text.
func Optional(r *Rule) *Rule { return Repeat(r, 0, 1) }

// Both is the texts that two rules have in common. Neither may be recursive.
func Both(a, b *Rule) *Rule { return &Rule{op: opBoth, parts: []*Rule{a, b}} }

// Without is the texts of a that b lacks. Neither may be recursive.
func Without(a, b *Rule) *Rule { return &Rule{op: opWithout, parts: []*Rule{a, b}} }

// Forward returns a rule that can be used before it is defined, in its own definition too, on the left or anywhere.
func Forward() (r *Rule, define func(*Rule)) {
	r = &Rule{op: opForward}
	return r, func(body *Rule) { r.parts = []*Rule{body} }
}

// Machine is a finite automaton that is easier to compute than to spell, such as that of a number's multiples. It
// starts in state 0.
type Machine struct {
	// Alphabet has every byte that Next may take.
	Alphabet string
	// Next returns a negative state to refuse the byte.
	Next    func(state int, b byte) int
	Accepts func(state int) bool
}

// Run is the texts that a machine accepts.
func Run(m Machine) *Rule { return &Rule{op: opMachine, machine: &m} }

// Anything is whatever a model can write, special tokens and broken characters too.
func Anything() *Rule { return anything }

var anything = Repeat(&Rule{op: opBytes, bytes: byteRange(0, 0xff)}, 0, Unbounded)

// Avoiding is [Anything] that has none of the tags, as text or as special tokens.
func Avoiding(tags ...string) *Rule {
	return Without(anything, Sequence(anything, anyText(tags), anything))
}

// Through is [Anything] that ends with the first of the tags to occur, which must be tag.
func Through(tag string, others ...string) *Rule {
	earlier := Sequence(anything, Choice(Text(tag), anyText(others)), anything.parts[0], anything)
	return Without(Sequence(anything, Text(tag)), earlier)
}

// OneOf is one of some texts that a user gave.
func OneOf(texts []string) (*Rule, error) {
	switch {
	case len(texts) == 0:
		return nil, errors.New("the list of choices is empty: give at least one")
	case len(texts) > maxNodes:
		return nil, errTooBig
	}
	if i := slices.IndexFunc(texts, func(text string) bool { return !utf8.ValidString(text) }); i >= 0 {
		return nil, fmt.Errorf("choice %d is %q: it must be UTF-8", i, texts[i])
	}
	return anyText(texts), nil
}

func anyText(texts []string) *Rule {
	parts := make([]*Rule, len(texts))
	for i, text := range texts {
		parts[i] = Text(text)
	}
	return Choice(parts...)
}
