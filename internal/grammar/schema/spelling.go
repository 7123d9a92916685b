package schema

import (
	"fmt"
	"strings"
	"unicode"

	"hunch/internal/grammar"
)

// spelling gives each character one way to be written, so that what holds of spellings holds of strings: a key or a
// pattern cannot be got round with an escape.
type spelling int

const (
	quoted spelling = iota // between JSON's quotes, with an escape only where there must be one
	raw
	spellingCount
)

var escapes = func() (all ['\\' + 1]string) {
	for c := range ' ' {
		all[c] = fmt.Sprintf(`\u%04x`, c)
	}
	for i, c := range "\"\\\b\f\n\r\t" {
		all[c] = `\` + `"\bfnrt`[i:i+1]
	}
	return all
}()

func (sp spelling) text(text string) string {
	if sp == raw {
		return text
	}
	var spelled strings.Builder
	for _, c := range []byte(text) {
		if int(c) < len(escapes) && escapes[c] != "" {
			spelled.WriteString(escapes[c])
		} else {
			spelled.WriteByte(c)
		}
	}
	return spelled.String()
}

var unescaped = []rune{' ', '"' - 1, '"' + 1, '\\' - 1, '\\' + 1, unicode.MaxRune}

// chars is one character from ranges, given as pairs of first and last.
func (sp spelling) chars(ranges []rune) *grammar.Rule {
	if sp == raw {
		return grammar.Chars(ranges...)
	}
	var plain, letters []rune
	var lastDigits [2][]rune // after \u000 and \u001
	for i := 0; i < len(ranges); i += 2 {
		for j := 0; j < len(unescaped); j += 2 {
			plain = append(plain, max(ranges[i], unescaped[j]), min(ranges[i+1], unescaped[j+1]))
		}
		for c := ranges[i]; c <= min(ranges[i+1], '\\'); c++ {
			if e := escapes[c]; len(e) == 2 {
				letters = append(letters, rune(e[1]), rune(e[1]))
			} else if e != "" {
				lastDigits[c/16] = append(lastDigits[c/16], rune(e[5]), rune(e[5]))
			}
		}
	}
	if letters == nil && lastDigits[0] == nil && lastDigits[1] == nil {
		return grammar.Chars(plain...)
	}
	numbered := choice(sequence(text("u000"), grammar.Chars(lastDigits[0]...)),
		sequence(text("u001"), grammar.Chars(lastDigits[1]...)))
	return choice(grammar.Chars(plain...), sequence(text(`\`), choice(grammar.Chars(letters...), numbered)))
}

var anyChar = [spellingCount]*grammar.Rule{
	quoted.chars([]rune{0, unicode.MaxRune}), raw.chars([]rune{0, unicode.MaxRune}),
}

// anyJSONChar is one character in any of JSON's spellings, for strings of which only the length matters.
var anyJSONChar = choice(grammar.Chars(unescaped...), mustParse(raw, `\\["\\/bfnrt]|`+basicEscape+`|`+pairEscape))

const (
	basicEscape = `\\u(?:[0-9a-cefA-CEF]` + hex + `|[dD][0-7])` + hex + `{2}`
	pairEscape  = `\\u[dD][89abAB]` + hex + `{2}\\u[dD][c-fC-F]` + hex + `{2}`
)
