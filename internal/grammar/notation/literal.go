package notation

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	caseFlag      = regexp.MustCompile(`^i\b`)
	patternFlags  = regexp.MustCompile(`^[imsux]+\b`)
	surrogatePair = regexp.MustCompile(`^\\u([dD][89abAB][[:xdigit:]]{2})\\u([dD][c-fC-F][[:xdigit:]]{2})`)
)

// delimited takes the character that opens a literal and all through its closing one, but no space after it. It
// returns what is between them.
func (p *parser) delimited(closing byte, manyLines bool) string {
	start := p.at
	for i := start + 1; i < len(p.text) && (manyLines || p.text[i] != '\n'); i++ {
		switch p.text[i] {
		case '\\':
			i++
		case closing:
			p.at = i + 1
			return p.text[start+1 : i]
		}
	}
	p.fail(start, `this %c is not closed: add %c, or write \%[2]c for one that is text`, p.text[start], closing)
	return ""
}

func (p *parser) class() *expression {
	e := &expression{kind: pattern, at: p.at}
	e.text = "[" + p.delimited(']', !p.lark) + "]"
	p.skip()
	return e
}

func (p *parser) pattern() *expression {
	e := &expression{kind: pattern, at: p.at + 1}
	e.text = p.delimited('/', true)
	e.flags = patternFlags.FindString(p.rest())
	p.take(e.flags)
	if strings.Contains(e.text, "\n") && !strings.Contains(e.flags, "x") {
		p.fail(e.at-1, `this / is not closed on its line: add /, write \n for a line break, or add the flag x`)
	}
	return e
}

func (p *parser) document(at int) *expression {
	var schema json.RawMessage
	if err := json.NewDecoder(strings.NewReader(p.rest())).Decode(&schema); err != nil {
		p.fail(at, "what follows %%json is not JSON (%v): give it a JSON Schema", err)
	}
	p.take(string(schema))
	return &expression{kind: document, at: at, text: string(schema)}
}

// quoted reads a text, and in Lark also "text"i and the range "a".."z".
func (p *parser) quoted() *expression {
	e := &expression{kind: literal, at: p.at}
	e.text = p.unquoted()
	if p.lark && p.match(caseFlag) != nil {
		return &expression{kind: pattern, at: e.at, text: regexp.QuoteMeta(e.text), flags: "i"}
	}
	if p.skip(); !p.lark || !p.take("..") {
		return e
	}
	var last []rune
	if p.sees(`"`) || p.sees("'") {
		last = []rune(p.unquoted())
		p.skip()
	}
	first := []rune(e.text)
	if len(first) != 1 || len(last) != 1 || first[0] > last[0] {
		p.fail(e.at, `a range runs from one character up to another, as in "a".."z"`)
		return e
	}
	return &expression{kind: pattern, at: e.at, text: fmt.Sprintf(`[\x{%x}-\x{%x}]`, first[0], last[0])}
}

func (p *parser) unquoted() string {
	start := p.at + 1
	written := p.delimited(p.text[p.at], !p.lark)
	var text strings.Builder
	for rest := written; rest != ""; {
		c, tail, known := unescape(rest)
		switch {
		case known:
		case p.lark && !strings.ContainsAny(rest[1:2], "xuU"): // Lark keeps the backslash
			c, tail = '\\', rest[1:]
		default:
			p.fail(start+len(written)-len(rest),
				`this escape is not known: write one like \n, \x41 or \u0041, or \\ for a backslash`)
			return ""
		}
		text.WriteRune(c)
		rest = tail
	}
	return text.String()
}

// ownEscapes are those that Go's strings lack, or read in another way.
var ownEscapes = map[byte]rune{
	'"': '"', '\'': '\'', '/': '/', '?': '?', '[': '[', ']': ']', '-': '-', 'e': 0x1b, '0': 0,
}

// unescape reads one character. A backslash is never last.
func unescape(s string) (c rune, tail string, known bool) {
	if s[0] != '\\' {
		c, size := utf8.DecodeRuneInString(s)
		return c, s[size:], true
	}
	if pair := surrogatePair.FindStringSubmatch(s); pair != nil {
		high, _ := strconv.ParseUint(pair[1], 16, 16)
		low, _ := strconv.ParseUint(pair[2], 16, 16)
		return utf16.DecodeRune(rune(high), rune(low)), s[len(pair[0]):], true
	}
	if c, _, tail, err := strconv.UnquoteChar(s, 0); err == nil {
		return c, tail, true
	}
	c, known = ownEscapes[s[1]]
	return c, s[2:], known
}
