package regex

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
)

// dialect is what differs between JSON Schema's patterns and the others.
type dialect struct {
	spaces, lineBreaks []rune
	// literalBracket matches the rest of a class whose first ] is a member, as in Python. In ECMA-262 that ] ends the
	// class, so there it is a member only if a later one would be left over.
	literalBracket *regexp.Regexp
}

var (
	plain = &dialect{
		spaces:         []rune{'\t', '\r', ' ', ' '},
		lineBreaks:     []rune{'\n', '\n'},
		literalBracket: regexp.MustCompile(`(?s)^\](?:\\.|[^\]\\])*\]`),
	}
	ecma = &dialect{
		spaces: []rune{
			'\t', '\r', ' ', ' ', 0xa0, 0xa0, 0x1680, 0x1680, 0x2000, 0x200a, 0x2028, 0x2029,
			0x202f, 0x202f, 0x205f, 0x205f, 0x3000, 0x3000, 0xfeff, 0xfeff,
		},
		lineBreaks:     []rune{'\n', '\n', '\r', '\r', 0x2028, 0x2029},
		literalBracket: regexp.MustCompile(`(?s)^\](?:\\.|[^\[\]\\])*\]`),
	}

	anyChar   = []rune{0, unicode.MaxRune}
	wordChars = []rune{'0', '9', 'A', 'Z', '_', '_', 'a', 'z'}

	posixClass = regexp.MustCompile(`^\[:\^?[a-z]+:\]`)
)

// brackets reads what follows an opening bracket, and returns it in the syntax of regexp/syntax.
func (p *parser) brackets(start int) string {
	var set strings.Builder
	if p.take("^") {
		set.WriteByte('^')
	}
	for first := p.dialect.literalBracket.MatchString(p.rest()); first || !p.take("]"); first = false {
		if p.done() {
			p.fail(start, `this [ is never closed: write \[ for the character`)
			break
		}
		if p.sees("&&[") || p.sees("--[") {
			p.fail(p.at, "operations on classes are not supported: list the characters, or use a lookahead")
		}
		if name := p.match(posixClass); name != nil {
			set.WriteString(name[0])
		} else {
			set.WriteString(p.memberOrRange())
		}
	}
	return set.String()
}

func (p *parser) memberOrRange() string {
	start := p.at
	first, set := p.member()
	if set != "" {
		return set
	}
	if p.sees("-]") || !p.take("-") || p.done() {
		return p.spans(first, first)
	}
	last, set := p.member()
	if set != "" { // as in [+-\d], where no range can be meant
		return p.spans(first, first, '-', '-') + set
	}
	if last < first {
		p.fail(start, `the range %q-%q runs backwards: swap its ends, or write \- for a hyphen`, first, last)
	}
	return p.spans(first, last)
}

// spans writes ranges for regexp/syntax, which folds case one character at a time.
func (p *parser) spans(ranges ...rune) string {
	const lastWithCase, foldedForOneUnit = 0x1ffff, 8
	var set []byte
	for i := 0; i < len(ranges); i += 2 {
		if p.flags&foldCase != 0 {
			p.spend(int(max(min(ranges[i+1], lastWithCase)-ranges[i], 0))/foldedForOneUnit, p.at)
		}
		set = fmt.Appendf(set, `\x{%x}-\x{%x}`, ranges[i], ranges[i+1])
	}
	return string(set)
}

// class evaluates what stands between the brackets of a class.
func (p *parser) class(set string, start int) *node {
	switch {
	case set == "" || p.err != nil:
		return classNode(nil)
	case set == "^":
		return classNode(anyChar)
	}
	text := "[" + set + "]"
	if p.flags&foldCase != 0 {
		text = "(?i)" + text
	}
	ranges, known := p.classes[text]
	if !known {
		parsed, err := syntax.Parse(text, syntax.Perl)
		if err != nil {
			p.fail(start, `this class has a name that is not known: use one such as \p{Lu}, \p{Greek} or [:alpha:]`)
			return classNode(nil)
		}
		ranges = rangesOf(parsed)
		p.classes[text] = ranges
	}
	return classNode(ranges)
}

// rangesOf undoes the shorter forms that regexp/syntax gives some classes.
func rangesOf(class *syntax.Regexp) []rune {
	switch class.Op {
	case syntax.OpAnyChar:
		return anyChar
	case syntax.OpAnyCharNotNL:
		return complement(plain.lineBreaks)
	case syntax.OpLiteral:
		c := class.Rune[0] // the lower of at most two
		if other := unicode.SimpleFold(c); class.Flags&syntax.FoldCase != 0 && other != c {
			return []rune{c, c, other, other}
		}
		return []rune{c, c}
	}
	return class.Rune
}

func complement(ranges []rune) (others []rune) {
	var next rune
	for i := 0; i < len(ranges); i += 2 {
		if next < ranges[i] {
			others = append(others, next, ranges[i]-1)
		}
		next = ranges[i+1] + 1
	}
	if next <= unicode.MaxRune {
		others = append(others, next, unicode.MaxRune)
	}
	return others
}
