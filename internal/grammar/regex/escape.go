package regex

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

const backReferences = "back references cannot be enforced: write out the alternatives"

var controls = map[rune]rune{'a': '\a', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v'}

var (
	hexEscape = regexp.MustCompile(
		`^(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[xuU]\{[[:xdigit:]]{1,8}\})`)
	lowSurrogate   = regexp.MustCompile(`^\\u([dD][c-fC-F][[:xdigit:]]{2})`)
	octalEscape    = regexp.MustCompile(`^(?:0[0-7]{0,2}|[1-3][0-7]{2})`)
	controlEscape  = regexp.MustCompile(`^c[A-Za-z]`)
	propertyEscape = regexp.MustCompile(`^([pP])(?:([A-Z])|\{(?:(?:General_Category|gc|Script|sc)=)?(\^?[\w -]+)\})`)
)

// member reads one character, or an escape for a set of them, which it returns in the syntax of regexp/syntax.
func (p *parser) member() (c rune, set string) {
	start := p.at
	if c = p.next(); c != '\\' {
		return c, ""
	}
	if p.done() {
		p.fail(start, `the pattern ends with a backslash: write \\ for the character`)
		return 0, ""
	}
	if c, found := p.numberedChar(start); found {
		return c, ""
	}
	if property := p.match(propertyEscape); property != nil {
		const rangesOfAProperty = 500
		p.spend(rangesOfAProperty, start)
		return 0, `\` + property[1] + "{" + property[2] + property[3] + "}"
	}
	switch c = p.next(); {
	case strings.ContainsRune("dDwW", c):
		return 0, `\` + string(c)
	case c == 's':
		return 0, p.spans(p.dialect.spaces...)
	case c == 'S':
		return 0, p.spans(complement(p.dialect.spaces)...)
	case controls[c] != 0:
		return controls[c], ""
	case strings.ContainsRune("123456789kg", c):
		p.fail(start, backReferences)
	case strings.ContainsRune("xuUpPc", c):
		p.fail(start, `the escape \%c is incomplete: write it like \x41, \u0041, \u{41}, \p{Lu} or \cJ`, c)
	case c <= unicode.MaxASCII && unicode.IsLetter(c):
		p.fail(start, `the escape \%c is not supported: write out the characters that it stands for`, c)
	}
	return c, ""
}

// numberedChar reads an escape that gives a character by its number.
func (p *parser) numberedChar(start int) (c rune, found bool) {
	if octal := p.match(octalEscape); octal != nil {
		return number(octal[0], 8), true
	}
	if control := p.match(controlEscape); control != nil {
		return rune(control[0][1] % 32), true
	}
	hex := p.match(hexEscape)
	if hex == nil {
		return 0, false
	}
	c = number(strings.Trim(hex[0][1:], "{}"), 16)
	if c > unicode.MaxRune {
		p.fail(start, `\%s is past the last character, \u{10ffff}`, hex[0])
		return 0, true
	}
	if 0xd800 <= c && c < 0xdc00 {
		if low := p.match(lowSurrogate); low != nil {
			c = utf16.DecodeRune(c, number(low[1], 16))
		}
	}
	return c, true
}

func number(digits string, base int) rune {
	n, _ := strconv.ParseInt(digits, base, 32) // the largest rune if too long
	return rune(n)
}
