package chat

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// tag is a statement, or an expression to print. Plain text becomes an expression of one string.
type tag struct {
	statement bool
	tokens    []string
	line      int
}

var (
	tagStart = regexp.MustCompile(`\{([{%#])([-+]?)`)
	rawStart = regexp.MustCompile(`^\s*raw\s*(-?)%\}`)
	rawEnd   = regexp.MustCompile(`\{%([-+]?)\s*endraw\s*([-+]?)%\}`)
	tagEnds  = map[string]*regexp.Regexp{
		"{": regexp.MustCompile(`^(-?)\}\}`),
		"%": regexp.MustCompile(`^([-+]?)%\}`),
		"#": regexp.MustCompile(`([-+]?)#\}`),
	}
	token = regexp.MustCompile(
		`(?s)^(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d+(?:\.\d+)?[eE][-+]?\d+|\d+\.\d+|` +
			`\w+|[=!<>]=|\*\*|//|[-+*/%~|.,:<>=()\[\]{}])`)
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// scanner cuts a template into tags, and drops white space as Jinja does with trim_blocks and lstrip_blocks.
type scanner struct {
	rest        string
	line        int
	atLineStart bool
	tags        []tag
}

func scan(source string) ([]tag, error) {
	s := scanner{rest: strings.TrimSuffix(newlines.Replace(source), "\n"), line: 1, atLineStart: true}
	for {
		at := tagStart.FindStringSubmatchIndex(s.rest)
		if at == nil {
			s.text(len(s.rest), "+")
			return s.tags, nil
		}
		kind, sign := s.rest[at[2]:at[3]], s.rest[at[4]:at[5]]
		s.text(at[0], effective(sign, kind))
		s.take(at[1] - at[0])
		line := s.line
		if err := s.tag(kind); err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
	}
}

// effective gives an expression the sign "+", which keeps the white space beside it, unless it has its own.
func effective(sign, kind string) string {
	if sign == "" && kind == "{" {
		return "+"
	}
	return sign
}

func (s *scanner) take(n int) string {
	taken := s.rest[:n]
	if n > 0 {
		s.rest, s.line, s.atLineStart = s.rest[n:], s.line+strings.Count(taken, "\n"), taken[n-1] == '\n'
	}
	return taken
}

func (s *scanner) skipSpace() { s.take(len(s.rest) - len(strings.TrimLeftFunc(s.rest, isSpace))) }

// text takes the n bytes before a tag that opens with sign.
func (s *scanner) text(n int, sign string) {
	line, atLineStart := s.line, s.atLineStart
	text := s.take(n)
	lastLine := strings.LastIndexByte(text, '\n') + 1
	switch {
	case sign == "-":
		text = strings.TrimRightFunc(text, isSpace)
	case sign == "" && (lastLine > 0 || atLineStart) && strings.TrimFunc(text[lastLine:], isSpace) == "":
		text = text[:lastLine]
	}
	if text != "" {
		s.tags = append(s.tags, tag{tokens: []string{quote(text)}, line: line})
	}
}

// closeTag takes the last n bytes of a tag that closes with sign, and the white space that goes with it.
func (s *scanner) closeTag(n int, sign string) {
	s.take(n)
	if sign == "-" {
		s.skipSpace()
	} else if sign == "" && strings.HasPrefix(s.rest, "\n") {
		s.take(1)
	}
}

var errUnclosed = errors.New("the tag is never closed")

func (s *scanner) tag(kind string) error {
	if kind == "#" {
		at := tagEnds[kind].FindStringSubmatchIndex(s.rest)
		if at == nil {
			return errUnclosed
		}
		s.closeTag(at[1], s.rest[at[2]:at[3]])
		return nil
	}
	if raw := rawStart.FindStringSubmatch(s.rest); raw != nil && kind == "%" {
		s.closeTag(len(raw[0]), effective(raw[1], "{"))
		return s.rawText()
	}
	t := tag{statement: kind == "%", line: s.line}
	for braces := 0; ; {
		s.skipSpace()
		if end := tagEnds[kind].FindStringSubmatch(s.rest); end != nil && braces == 0 {
			if len(t.tokens) == 0 {
				return errors.New("the tag is empty")
			}
			s.closeTag(len(end[0]), effective(end[1], kind))
			s.tags = append(s.tags, t)
			return nil
		}
		switch next := s.take(len(token.FindString(s.rest))); {
		case next == "" && s.rest == "":
			return errUnclosed
		case next == "":
			return fmt.Errorf("unexpected %.10q", s.rest)
		case next[0] == '"' || next[0] == '\'':
			t.addString(quote(unescape(next[1 : len(next)-1])))
		default:
			braces += strings.Count(next, "{") - strings.Count(next, "}")
			t.tokens = append(t.tokens, next)
		}
	}
}

func (s *scanner) rawText() error {
	at := rawEnd.FindStringSubmatchIndex(s.rest)
	if at == nil {
		return errUnclosed
	}
	opening, closing := s.rest[at[2]:at[3]], s.rest[at[4]:at[5]]
	s.text(at[0], opening)
	s.closeTag(at[1]-at[0], closing)
	return nil
}

// addString joins adjacent literals, as Python does.
func (t *tag) addString(literal string) {
	if last := len(t.tokens) - 1; last >= 0 && t.tokens[last][0] == '"' {
		t.tokens[last] = strings.TrimSuffix(t.tokens[last], `"`) + literal[1:]
	} else {
		t.tokens = append(t.tokens, literal)
	}
}

var (
	escape  = regexp.MustCompile(`\\(?:[abfnrtv\\'"\n]|[0-7]{1,3}|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8})`)
	escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
)

// unescape resolves Python's escapes, most of which the engine lacks.
func unescape(literal string) string {
	return escape.ReplaceAllStringFunc(literal, func(sequence string) string {
		if sequence[1] == '\n' {
			return ""
		}
		if i := strings.IndexByte(`abfnrtv\'"`, sequence[1]); i >= 0 {
			return "\a\b\f\n\r\t\v\\'\""[i : i+1]
		}
		digits, base := sequence[2:], 16
		if sequence[1] <= '7' {
			digits, base = sequence[1:], 8
		}
		code, _ := strconv.ParseInt(digits, base, 32) // Out of range gives U+FFFD.
		return string(rune(code))
	})
}

// quote writes a string literal for the engine.
func quote(text string) string { return `"` + escaper.Replace(text) + `"` }
