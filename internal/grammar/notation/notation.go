// Package notation reads context-free grammars into rules: EBNF as xgrammar and llama.cpp (GBNF) write it, and Lark.
package notation

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"hunch/internal/grammar"
)

const (
	maxBytes = 1 << 19
	maxDepth = 1000
	maxCount = 1_000_000
	// maxWork bounds a grammar with its terminals and templates written out, in parts and bytes.
	maxWork = 1 << 21
	// workPerStep converts those to the steps of [grammar.Took].
	workPerStep = 4
	// maxIgnoredSpace is the most white space in a row that %ignore lets through, so that a model cannot pad for ever.
	maxIgnoredSpace = 64
)

var ebnfOpening = regexp.MustCompile(`^[^\s:"]+\s*(?:\[.*\]\s*)?::=`)

// Parse reads EBNF if the first definition has ::=, and otherwise Lark.
func Parse(text string) (*grammar.Rule, error) {
	if len(text) > maxBytes {
		return nil, fmt.Errorf("the grammar has %d bytes, and the limit is %d: shorten it", len(text), maxBytes)
	}
	if !utf8.ValidString(text) {
		return nil, errors.New("the grammar is not valid UTF-8")
	}
	p := &parser{source: &source{text: strings.TrimPrefix(text, "\ufeff")}, definitions: map[string]*definition{}}
	p.skip()
	p.lark = !ebnfOpening.MatchString(p.rest())
	start := p.statements()
	if p.err != nil {
		return nil, p.err
	}
	rule := build(p.source, p.definitions, start, p.ignored)
	if p.err != nil {
		return nil, p.err
	}
	return rule, nil
}

type kind uint8

const (
	literal   kind = iota
	pattern        // a regular expression
	tag            // a special token
	document       // JSON that fits the schema in its text
	reference      // its parts are a template's arguments
	sequence
	choice
	repeat
)

type expression struct {
	kind        kind
	at          int // for a pattern, where its text starts
	text        string
	flags       string // of a pattern
	parts       []*expression
	least, most int
}

type definition struct {
	at         int
	parameters []string
	body       *expression
	terminal   bool
}
