package tokenizer

import (
	"context"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A normalizer rewrites a text. Once ctx has ended its result means nothing.
type normalizer func(ctx context.Context, text string) string

func prepend(prefix string) normalizer {
	return func(_ context.Context, text string) string { return prefix + text }
}

func markSpaces(_ context.Context, text string) string {
	return strings.ReplaceAll(text, " ", spaceMark)
}

// toNFC is plain NFC. The norm package gives the stream-safe variant, which breaks a run of more than 30 combining
// marks with a grapheme joiner; such text takes a slower path.
func toNFC(ctx context.Context, text string) string {
	normal := norm.NFC.String(text)
	if strings.Count(normal, norm.GraphemeJoiner) == strings.Count(text, norm.GraphemeJoiner) {
		return normal
	}
	return compose(ctx, decompose(ctx, text))
}

// classed is a character below its canonical combining class, which is 0 for one that marks can attach to.
type classed uint32

func (c classed) character() rune { return rune(c & (1<<24 - 1)) }
func (c classed) class() uint8    { return uint8(c >> 24) }

// decompose returns the characters of NFD: fully decomposed, with each run of marks ordered by class.
func decompose(ctx context.Context, text string) []classed {
	chars := make([]classed, 0, utf8.RuneCountInString(text))
	var marks [256][]classed // the current run by class: a comparison sort is too slow for a run of millions
	var highest uint8
	endRun := func() {
		for class := range int(highest) {
			chars, marks[class+1] = append(chars, marks[class+1]...), marks[class+1][:0]
		}
		highest = 0
	}
	for _, composed := range text {
		if ctx.Err() != nil {
			return nil
		}
		for _, r := range norm.NFD.String(string(composed)) {
			class := norm.NFD.PropertiesString(string(r)).CCC()
			if c := classed(class)<<24 | classed(r); class == 0 {
				endRun()
				chars = append(chars, c)
			} else {
				marks[class], highest = append(marks[class], c), max(highest, class)
			}
		}
	}
	endRun()
	return chars
}

// compose joins each character to the last base, unless one between them has the same or a higher class.
func compose(ctx context.Context, chars []classed) string {
	out := make([]rune, 0, len(chars))
	base, lastClass := -1, uint8(0)
	for _, c := range chars {
		if ctx.Err() != nil {
			return ""
		}
		if base >= 0 && (base == len(out)-1 || lastClass < c.class()) {
			joined := norm.NFC.String(string([]rune{out[base], c.character()}))
			if r, size := utf8.DecodeRuneInString(joined); size == len(joined) {
				out[base] = r
				continue
			}
		}
		if c.class() == 0 {
			base = len(out)
		}
		out, lastClass = append(out, c.character()), c.class()
	}
	return string(out)
}
