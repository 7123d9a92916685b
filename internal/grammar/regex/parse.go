package regex

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"hunch/internal/grammar"
)

type parser struct {
	pattern string
	at      int
	dialect *dialect
	lexing  bool
	flags   flags
	depth   int
	classes map[string][]rune // by their text in regexp/syntax
	work    int
	err     error
}

func (p *parser) rest() string { return p.pattern[p.at:] }

func (p *parser) done() bool { return p.at == len(p.pattern) }

func (p *parser) sees(prefix string) bool { return strings.HasPrefix(p.rest(), prefix) }

func (p *parser) take(prefix string) bool {
	found := p.sees(prefix)
	if found {
		p.at += len(prefix)
	}
	return found
}

// match takes what an anchored expression matches, and returns its groups.
func (p *parser) match(form *regexp.Regexp) []string {
	groups := form.FindStringSubmatch(p.rest())
	if groups != nil {
		p.at += len(groups[0])
	}
	return groups
}

func (p *parser) next() rune {
	c, size := utf8.DecodeRuneInString(p.rest())
	p.at += size
	return c
}

func (p *parser) whole() *node {
	n := p.choice()
	if !p.done() {
		p.fail(p.at, `this ) closes no group: write \) for the character`)
	}
	return n
}

func (p *parser) choice() *node {
	parts := []*node{p.sequence()}
	for p.take("|") {
		parts = append(parts, p.sequence())
	}
	return groupNode(choice, parts...)
}

func (p *parser) sequence() *node {
	var parts []*node
	for p.skipComments(); !p.done() && !p.sees("|") && !p.sees(")"); p.skipComments() {
		if n := p.atom(); n != nil {
			parts = append(parts, p.repeats(n))
		}
	}
	return groupNode(sequence, parts...)
}

var (
	comments        = regexp.MustCompile(`^(?:\(\?#[^)]*\))+`)
	verboseComments = regexp.MustCompile(`^(?:\(\?#[^)]*\)|[\s\v]|#.*)+`)
)

func (p *parser) skipComments() {
	if p.flags&verbose != 0 {
		p.match(verboseComments)
	} else if p.sees("(?#") {
		p.match(comments)
	}
}

// atom returns nil for what only sets flags.
func (p *parser) atom() *node {
	start := p.at
	if _, _, found := p.quantifier(); found {
		p.fail(start, `there is nothing to repeat: write \%c for the character`, p.pattern[start])
		return nil
	}
	switch c := p.next(); {
	case c == '(':
		return p.group(start)
	case c == '[':
		return p.class(p.brackets(start), start)
	case c == '.' && p.flags&dotAll != 0:
		return classNode(anyChar)
	case c == '.':
		return classNode(complement(p.dialect.lineBreaks))
	case c == '^' && p.flags&multiline != 0:
		return assertionNode(lineStart)
	case c == '$' && p.flags&multiline != 0:
		return assertionNode(lineEnd)
	case c == '^', c == '\\' && p.take("A"):
		return assertionNode(textStart)
	case c == '$', c == '\\' && (p.take("z") || p.take("Z")):
		return assertionNode(textEnd)
	case c == '\\' && p.take("b"):
		return assertionNode(wordBorder)
	case c == '\\' && p.take("B"):
		return assertionNode(noWordBorder)
	}
	p.at = start
	c, set := p.member()
	switch {
	case set != "":
		return p.class(set, start)
	case p.flags&foldCase != 0:
		return p.class(p.spans(c, c), start)
	}
	return classNode([]rune{c, c})
}

func (p *parser) repeats(body *node) *node {
	p.skipComments()
	start := p.at
	least, most, found := p.quantifier()
	if !found {
		return body
	}
	if p.sees("+") {
		p.fail(start, "possessive repeats cannot be enforced: leave out the second +")
	}
	n := repeatNode(body, least, most, start)
	// Outside a lexer, a lazy repeat matches the same texts.
	if p.take("?") && p.lexing && body.width == 1 && body.asserts == 0 {
		n.kind, n.asserts = lazyRepeat, 1<<lazyRepeat
	}
	return n
}

var counts = regexp.MustCompile(`^\{(\d*)(,?)(\d*)\}`)

func (p *parser) quantifier() (least, most int, found bool) {
	start := p.at
	switch {
	case p.take("*"):
		return 0, grammar.Unbounded, true
	case p.take("+"):
		return 1, grammar.Unbounded, true
	case p.take("?"):
		return 0, 1, true
	case !p.sees("{") || p.sees("{}") || p.sees("{,}"):
		return 0, 0, false
	}
	groups := p.match(counts)
	if groups == nil {
		return 0, 0, false
	}
	least, _ = strconv.Atoi(groups[1]) // 0 if left out, and the largest int if too long
	most, _ = strconv.Atoi(groups[3])
	switch {
	case max(least, most) > maxCount:
		p.fail(start, "a count may be at most %d: use * or + instead", maxCount)
	case groups[2] == "":
		most = least
	case groups[3] == "":
		most = grammar.Unbounded
	case most < least:
		p.fail(start, "the counts %s are in the wrong order", groups[0])
	}
	return least, most, true
}
