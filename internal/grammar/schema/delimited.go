package schema

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"hunch/internal/grammar"
)

// Delimited returns [Parse] for Gemma's variant of JSON. A string stands between two of a tag, with no escapes, and so
// cannot hold that tag. A key needs no tags unless it has one of the bytes in notBare, or a space at an end. Named
// keys come in alphabetical order, in which the model has seen all of them.
func Delimited(tag, notBare string) func(schema []byte) (*grammar.Rule, error) {
	d := &delimiters{spelling: tag, notBare: notBare, tag: grammar.Tag(tag), inside: grammar.Avoiding(tag)}
	barred := func(set string) *grammar.Rule {
		var chars []rune
		for _, c := range set {
			chars = append(chars, c, c)
		}
		return grammar.Without(grammar.Chars(0, unicode.MaxRune), grammar.Chars(chars...))
	}
	edge := barred(notBare + " ")
	d.bare = sequence(edge, grammar.Optional(sequence(repeat(barred(notBare), anySize), edge)))
	n := newNotation(d, anyChar[raw], "true", "false", "null")
	return func(schema []byte) (*grammar.Rule, error) { return parse(schema, n) }
}

// delimiters is the [quoting] of [Delimited].
type delimiters struct {
	spelling, notBare string
	tag, inside, bare *grammar.Rule
}

func (*delimiters) chars() spelling { return raw }

func (d *delimiters) enclose(body *grammar.Rule) *grammar.Rule {
	if body == nil {
		return nil
	}
	return sequence(d.tag, grammar.Both(body, d.inside), d.tag)
}

func (d *delimiters) key(body *grammar.Rule) *grammar.Rule {
	if body == nil {
		return nil
	}
	return sequence(choice(grammar.Both(body, d.bare), d.enclose(body)), colon)
}

func (d *delimiters) namedKey(name string) *grammar.Rule {
	switch {
	case strings.Contains(name, d.spelling):
		return nil
	case name == "" || strings.ContainsAny(name, d.notBare) || strings.Trim(name, " ") != name:
		return sequence(d.tag, text(name), d.tag, colon)
	}
	return sequence(text(name), colon)
}

// order ignores case, as Jinja's dictsort does.
func (*delimiters) order(members []member) {
	slices.SortStableFunc(members, func(a, b member) int {
		return cmp.Compare(strings.ToLower(a.name), strings.ToLower(b.name))
	})
}
