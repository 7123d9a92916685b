package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// toNFC is plain NFC. The norm package gives the stream-safe variant, which breaks a run of more than 30 combining
// marks with a grapheme joiner; such text takes a slower path.
func toNFC(text string) string {
	normal := norm.NFC.String(text)
	if strings.Count(normal, norm.GraphemeJoiner) == strings.Count(text, norm.GraphemeJoiner) {
		return normal
	}
	return compose(decompose(text))
}

// classed is a character with its canonical combining class, which is 0 for one that marks can attach to.
type classed struct {
	r     rune
	class uint8
}

// decompose returns the characters of NFD: fully decomposed, with each run of marks ordered by class.
func decompose(text string) []classed {
	var chars []classed
	for _, composed := range text {
		for _, r := range norm.NFD.String(string(composed)) {
			chars = append(chars, classed{r, norm.NFD.PropertiesString(string(r)).CCC()})
		}
	}
	for start := 0; start < len(chars); start++ {
		end := start
		for end < len(chars) && chars[end].class != 0 {
			end++
		}
		slices.SortStableFunc(chars[start:end], func(a, b classed) int { return cmp.Compare(a.class, b.class) })
		start = end
	}
	return chars
}

// compose joins each character to the last base, unless one between them has the same or a higher class.
func compose(chars []classed) string {
	var out []rune
	base, lastClass := -1, uint8(0)
	for _, c := range chars {
		if base >= 0 && (base == len(out)-1 || lastClass < c.class) {
			joined := norm.NFC.String(string([]rune{out[base], c.r}))
			if r, size := utf8.DecodeRuneInString(joined); size == len(joined) {
				out[base] = r
				continue
			}
		}
		if c.class == 0 {
			base = len(out)
		}
		out, lastClass = append(out, c.r), c.class
	}
	return string(out)
}
