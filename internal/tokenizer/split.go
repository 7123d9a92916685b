package tokenizer

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// A splitter cuts a non-empty text into non-empty pieces. No merge crosses a cut. It stops, and returns false, when
// yield does.
type splitter func(text string, yield func(piece string) bool) bool

// gpt2Words is the pattern that a ByteLevel stage implies.
const gpt2Words = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

// foreignSyntax finds what Oniguruma, for which the patterns are written, reads differently from regexp2.
var foreignSyntax = regexp.MustCompile(`&&|\[:|\\[hH]|\d\}\+`)

// splitByPattern makes a piece of each match and of each stretch between matches.
func splitByPattern(pattern string) (splitter, error) {
	if syntax := foreignSyntax.FindString(pattern); syntax != "" {
		return nil, fmt.Errorf("%s in the pattern %q is not supported", syntax, pattern)
	}
	re, err := regexp2.Compile(pattern, regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(-1))
	if err != nil {
		return nil, fmt.Errorf("the pattern %q is not supported: %w", pattern, err)
	}
	return func(text string, yield func(string) bool) bool {
		// Matches count characters. Pieces are cut from the text itself, so that invalid bytes survive.
		position, goesOn := 0, true
		cutAt := func(target int) {
			size := 0
			for ; position < target && goesOn; position++ {
				_, width := utf8.DecodeRuneInString(text[size:])
				size += width
			}
			if size > 0 {
				goesOn, text = yield(text[:size]), text[size:]
			}
		}
		runes := toRunes(text)
		// Matching fails only on a time limit or a stack limit, and neither is set.
		_ = re.FindRunesMatches(runes, 0, func(match regexp2.MatchView) bool {
			start, length, _ := match.GroupRange(0)
			cutAt(start)
			cutAt(start + length)
			return goesOn
		})
		cutAt(len(runes))
		return goesOn
	}, nil
}

// toRunes is []rune(text) in code that can be preempted. The runtime's own cannot, so on megabytes of text a garbage
// collection would keep every other goroutine waiting for it.
func toRunes(text string) []rune {
	runes := make([]rune, 0, utf8.RuneCountInString(text))
	for _, r := range text {
		runes = append(runes, r)
	}
	return runes
}

// splitDigits cuts numbers from the text around them, and if individual is set also between their digits.
func splitDigits(individual bool) splitter {
	return func(text string, yield func(string) bool) bool {
		start, afterDigit := 0, false
		for at, r := range text {
			digit := unicode.IsNumber(r)
			if at > 0 && (digit != afterDigit || digit && individual) {
				if !yield(text[start:at]) {
					return false
				}
				start = at
			}
			afterDigit = digit
		}
		return yield(text[start:])
	}
}

func addPrefixSpace(text string, yield func(string) bool) bool {
	if !strings.HasPrefix(text, " ") {
		text = " " + text
	}
	return yield(text)
}
