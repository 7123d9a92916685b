// Package regex reads regular expressions, as users of Python, Rust and ECMA-262 write them, into rules.
//
// Package regexp/syntax says what is in a class of characters. The structure around the classes is read here, because
// it has lookaheads and counts which that package refuses.
package regex

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"hunch/internal/grammar"
)

// Options say what a pattern means, and how its texts are written.
type Options struct {
	// Search makes the pattern that of JSON Schema: it may match anywhere in the text, and the dot and \s are those of
	// ECMA-262. Otherwise it must match all of the text.
	Search bool
	// Spell writes one character from ranges, which are sorted pairs of first and last. No spelling may be that of two
	// characters. It is called once for each distinct class, and is [grammar.Chars] if nil.
	Spell func(ranges []rune) *grammar.Rule
}

const (
	maxBytes = 1 << 16
	maxDepth = 100
	maxCount = 1_000_000
	// maxCopies bounds a repeat that has to be written out, because of the assertions in it.
	maxCopies = 100
	// maxWork is in units of roughly one byte of a pattern, one rule or one range of a class.
	maxWork = 1 << 19
	// workPerStep converts it to the steps of [grammar.Took].
	workPerStep = 4
)

// Error is a fault at one place in a pattern.
type Error struct {
	Offset int // in bytes
	Cause  string

	character int
}

func (e *Error) Error() string { return fmt.Sprintf("%s (at character %d)", e.Cause, e.character+1) }

// Parse returns exactly the texts that a pattern matches, or an error that names what cannot be enforced.
func Parse(pattern string, o Options) (*grammar.Rule, error) {
	if len(pattern) > maxBytes {
		return nil, fmt.Errorf("the pattern has %d bytes, and the limit is %d: shorten it", len(pattern), maxBytes)
	}
	if !utf8.ValidString(pattern) {
		return nil, errors.New("the pattern is not valid UTF-8")
	}
	p := &parser{dialect: plain, classes: map[string][]rune{}}
	if o.Search {
		p.dialect = ecma
	}
	t, err := newBuilder(p, o.Spell).read(pattern, o.Search)
	if err != nil {
		return nil, err
	}
	return grammar.Took(t.rule, p.work/workPerStep), nil
}

// Lexicon reads the terminals of one grammar, which share their classes and one limit on work.
type Lexicon struct{ builder *builder }

func NewLexicon() Lexicon {
	return Lexicon{newBuilder(&parser{dialect: plain, classes: map[string][]rune{}, lexing: true}, nil)}
}

// Steps is the work so far, for [grammar.Took].
func (l Lexicon) Steps() int { return l.builder.parser.work / workPerStep }

// Parse is like the function, but as in a lexer, a lazy repeat of one character stops where the rest of the pattern
// first fits, if that rest has one length. The pattern must be valid UTF-8.
func (l Lexicon) Parse(pattern string) (r *grammar.Rule, hasEmpty bool, err error) {
	t, err := l.builder.read(pattern, false)
	return t.rule, t.hasEmpty, err
}

func (b *builder) read(pattern string, search bool) (texts, error) {
	p := b.parser
	p.pattern, p.at, p.flags = pattern, 0, 0
	p.spend(len(pattern), 0)
	tree := p.whole()
	if search {
		around := repeatNode(classNode(anyChar), 0, grammar.Unbounded, 0)
		tree = groupNode(sequence, around, tree, around)
	}
	clear(b.built)
	if t := b.before(tree, always(emptyText))[atStart]; p.err == nil {
		return *t, nil
	}
	return texts{}, p.err
}

// fail records the first fault and skips the rest of the pattern, so that every loop ends.
func (p *parser) fail(offset int, format string, args ...any) {
	if p.err == nil {
		p.err = &Error{offset, fmt.Sprintf(format, args...), utf8.RuneCountInString(p.pattern[:offset])}
	}
	p.at = len(p.pattern)
}

// spend is called before the work, and says whether to go on.
func (p *parser) spend(work, offset int) bool {
	if p.work += work; p.work > maxWork {
		p.fail(offset, "this is too complex: use shorter patterns, fewer large classes, or fewer assertions in repeats")
	}
	return p.err == nil
}
