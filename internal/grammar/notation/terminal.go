package notation

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"hunch/internal/grammar"
	"hunch/internal/grammar/regex"
)

const notRegular = "is a terminal, so it may use only text, patterns and other terminals, and not itself: " +
	"name it in small letters to make it a rule"

// token is a terminal's texts.
type token struct {
	rule     *grammar.Rule
	hasEmpty bool
}

// token joins a terminal into one pattern, as Lark does, so that a lazy repeat or a lookahead sees all of it.
func (b *builder) token(e *expression) (t token, regular bool) {
	w := writer{builder: b, open: map[*definition]bool{}}
	if !w.write(e, 0) {
		return token{rule: grammar.Choice()}, false
	}
	t, known := b.tokens[w.pattern.String()]
	if known {
		return t, true
	}
	var err error
	t.rule, t.hasEmpty, err = b.lexicon.Parse(w.pattern.String())
	if fault := (*regex.Error)(nil); errors.As(err, &fault) {
		b.fail(w.place(fault.Offset, e.at), "%s", fault.Cause)
	}
	b.tokens[w.pattern.String()] = t
	return t, true
}

// spaced puts a gap after a terminal. An empty one gets none, or a repeat of it could join gaps without end.
func (b *builder) spaced(t token) *grammar.Rule {
	switch {
	case b.gap == nil:
		return t.rule
	case t.hasEmpty:
		return grammar.Optional(grammar.Sequence(grammar.Without(t.rule, grammar.Sequence()), b.gap))
	}
	return grammar.Sequence(t.rule, b.gap)
}

func (b *builder) gapOf(ignored []*expression) *grammar.Rule {
	var parts []*grammar.Rule
	for _, e := range ignored {
		t, regular := b.token(e)
		if !regular {
			b.fail(e.at, "what follows %%ignore may use only text, patterns and terminals")
		}
		parts = append(parts, t.rule)
	}
	var spaces []rune
	for _, r := range unicode.White_Space.R16 {
		for c := rune(r.Lo); c <= rune(r.Hi); c += rune(r.Stride) {
			spaces = append(spaces, c, c)
		}
	}
	tooMany := grammar.Repeat(grammar.Chars(spaces...), maxIgnoredSpace+1, maxIgnoredSpace+1)
	return grammar.Without(
		grammar.Repeat(grammar.Choice(parts...), 0, grammar.Unbounded),
		grammar.Sequence(grammar.Anything(), tooMany, grammar.Anything()))
}

// writer writes an expression as a regular one.
type writer struct {
	*builder
	pattern strings.Builder
	open    map[*definition]bool
	pieces  []piece
}

// piece says where one of the grammar's patterns went.
type piece struct {
	offset int
	*expression
}

// write reports whether the expression is regular.
func (w *writer) write(e *expression, depth int) bool {
	const workOfAPart = 4
	if depth > maxDepth {
		w.fail(e.at, "terminals are nested more than %d deep: flatten them, or make rules of them", maxDepth)
	}
	if !w.spend(workOfAPart+len(e.text), e.at) {
		return false
	}
	switch e.kind {
	case tag, document:
		return false
	case literal:
		w.pattern.WriteString(regexp.QuoteMeta(e.text))
	case pattern:
		fmt.Fprintf(&w.pattern, "(?%s:", e.flags)
		w.pieces = append(w.pieces, piece{w.pattern.Len(), e})
		w.pattern.WriteString(e.text)
		if strings.Contains(e.flags, "x") {
			w.pattern.WriteByte('\n') // to end a comment
		}
		w.pattern.WriteByte(')')
	case reference:
		d := w.lookUp(e)
		if d == nil || !d.terminal || len(e.parts) > 0 || w.open[d] {
			return false
		}
		w.open[d] = true
		defer delete(w.open, d)
		return w.write(d.body, depth+1)
	case sequence:
		return w.join("", e.parts, "", "", depth)
	case choice:
		return w.join("(", e.parts, "|", ")", depth)
	case repeat:
		return w.join("(", e.parts, "", strings.Replace(fmt.Sprintf("){%d,%d}", e.least, e.most), "-1", "", 1), depth)
	}
	return true
}

func (w *writer) join(opening string, parts []*expression, between, closing string, depth int) bool {
	w.pattern.WriteString(opening)
	for i, part := range parts {
		if i > 0 {
			w.pattern.WriteString(between)
		}
		if !w.write(part, depth+1) {
			return false
		}
	}
	w.pattern.WriteString(closing)
	return true
}

// place finds where in the grammar a byte of the pattern came from.
func (w *writer) place(offset, otherwise int) int {
	for _, p := range w.pieces {
		if inside := offset - p.offset; inside < len(p.text) {
			if inside >= 0 && strings.HasPrefix(w.text[p.at:], p.text) {
				return p.at + inside
			}
			return p.at
		}
	}
	return otherwise
}
