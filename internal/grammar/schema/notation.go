package schema

import (
	"slices"

	"hunch/internal/grammar"
)

// maxIndent is ten levels of four spaces. Deeper lines can still be written, with less.
const maxIndent = 40

var (
	nothing = grammar.Sequence()
	quote   = text(`"`)
	space   = grammar.Optional(text(" "))
	indent  = choice(repeat(text(" "), span{0, maxIndent}), repeat(text("\t"), span{1, maxIndent / 4}))
	gap     = choice(space, sequence(text("\n"), indent))
	// Nothing may come before these two, so that they are forced with the quote before them.
	comma = sequence(text(","), gap)
	colon = sequence(text(":"), space)

	objectLayout = bracketed("{", "}")
	arrayLayout  = bracketed("[", "]")
)

// layout is what stands around and between members or items.
type layout struct{ empty, open, separator, close *grammar.Rule }

func bracketed(left, right string) layout {
	return layout{text(left + right), sequence(text(left), gap), comma, sequence(gap, text(right))}
}

// around returns what leads to another item after n of them, and what ends the list there.
func (l layout) around(n int) (lead, end *grammar.Rule) {
	if n == 0 {
		return l.open, l.empty
	}
	return l.separator, l.close
}

func (l layout) of(item *grammar.Rule) *grammar.Rule {
	return choice(l.empty, sequence(l.open, item, repeat(sequence(l.separator, item), anySize), l.close))
}

// quoting is how strings and keys are written. A key comes with its colon, and a nil rule gives nil.
type quoting interface {
	chars() spelling
	enclose(body *grammar.Rule) *grammar.Rule
	key(body *grammar.Rule) *grammar.Rule
	namedKey(name string) *grammar.Rule
	// order may rearrange an object's named members.
	order(members []member)
}

// quotes is JSON's quoting.
type quotes struct{}

func (quotes) chars() spelling                          { return quoted }
func (quotes) enclose(body *grammar.Rule) *grammar.Rule { return sequence(quote, body, quote) }
func (quotes) key(body *grammar.Rule) *grammar.Rule     { return sequence(quote, body, quote, colon) }
func (quotes) order([]member)                           {}

func (quotes) namedKey(name string) *grammar.Rule {
	return sequence(text(`"`+quoted.text(name)+`":`), space)
}

// notation is JSON or a variant of it, with the rules that all schemas share.
type notation struct {
	quoting
	literals map[literal]string
	char     *grammar.Rule                // of a string whose content is free
	anything [kindCount + 1]*grammar.Rule // of each kind, and last of any
}

var (
	jsonNotation   = newNotation(quotes{}, anyJSONChar, "true", "false", "null")
	pythonNotation = newNotation(quotes{}, anyChar[quoted], "True", "False", "None")
)

func newNotation(q quoting, char *grammar.Rule, yes, no, null string) *notation {
	value, define := grammar.Forward()
	free := repeat(char, anySize)
	n := &notation{
		quoting:  q,
		literals: map[literal]string{literal(kindTrue): yes, literal(kindFalse): no, literal(kindNull): null},
		char:     char,
		anything: [...]*grammar.Rule{
			objectLayout.of(sequence(q.key(free), value)), arrayLayout.of(value), q.enclose(free), anyNumber,
			text(yes), text(no), text(null), value,
		},
	}
	define(grammar.Choice(n.anything[:kindCount]...))
	return n
}

// These make rules as package grammar does, but with nil for one that has no text.

func text(t string) *grammar.Rule { return grammar.Text(t) }

func sequence(parts ...*grammar.Rule) *grammar.Rule {
	if slices.Contains(parts, nil) {
		return nil
	}
	return grammar.Sequence(parts...)
}

func choice(parts ...*grammar.Rule) *grammar.Rule {
	switch parts = slices.DeleteFunc(parts, func(r *grammar.Rule) bool { return r == nil }); len(parts) {
	case 0:
		return nil
	case 1:
		return parts[0]
	}
	return grammar.Choice(parts...)
}

func repeat(r *grammar.Rule, times span) *grammar.Rule {
	switch {
	case times.empty() || r == nil && times.least > 0:
		return nil
	case r == nil:
		return nothing
	case times.most == unlimited:
		return grammar.Repeat(r, times.least, grammar.Unbounded)
	}
	return grammar.Repeat(r, times.least, times.most)
}
