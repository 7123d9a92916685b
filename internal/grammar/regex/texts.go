package regex

import (
	"slices"

	"hunch/internal/grammar"
)

// texts is a rule, with the two facts about it that assertions need. Its operations keep to the plain forms where
// they can, because a state of Both or Without costs a search.
type texts struct {
	rule     *grammar.Rule
	hasEmpty bool
	width    width
}

var (
	noText    = &texts{rule: grammar.Choice(), width: varying}
	emptyText = &texts{rule: grammar.Sequence(), hasEmpty: true}
)

func concat(parts ...*texts) *texts {
	if slices.Contains(parts, noText) {
		return noText
	}
	parts = slices.DeleteFunc(parts, func(t *texts) bool { return t == emptyText })
	switch len(parts) {
	case 0:
		return emptyText
	case 1:
		return parts[0]
	}
	all := &texts{rule: grammar.Sequence(rules(parts)...), hasEmpty: true}
	for _, part := range parts {
		all.hasEmpty, all.width = all.hasEmpty && part.hasEmpty, all.width.plus(part.width)
	}
	return all
}

func union(parts ...*texts) *texts {
	parts = slices.Compact(slices.DeleteFunc(parts, func(t *texts) bool { return t == noText }))
	switch len(parts) {
	case 0:
		return noText
	case 1:
		return parts[0]
	}
	all := &texts{rule: grammar.Choice(rules(parts)...), width: parts[0].width}
	for _, part := range parts {
		all.hasEmpty, all.width = all.hasEmpty || part.hasEmpty, all.width.or(part.width)
	}
	return all
}

func rules(parts []*texts) []*grammar.Rule {
	all := make([]*grammar.Rule, len(parts))
	for i, part := range parts {
		all[i] = part.rule
	}
	return all
}

func (t *texts) times(least, most int) *texts {
	return &texts{grammar.Repeat(t.rule, least, most), t.hasEmpty || least == 0, t.width.times(least, most)}
}

func emptyIf(condition bool) *texts {
	if condition {
		return emptyText
	}
	return noText
}

func (b *builder) both(x, y *texts) *texts {
	switch {
	case x == noText || y == b.everything():
		return x
	case y == noText || x == b.everything():
		return y
	case x == emptyText || y == emptyText:
		return emptyIf(x.hasEmpty && y.hasEmpty)
	}
	return &texts{grammar.Both(x.rule, y.rule), x.hasEmpty && y.hasEmpty, max(x.width, y.width)}
}

func without(x, y *texts) *texts {
	switch {
	case x == noText || y == noText || y == emptyText && !x.hasEmpty:
		return x
	case x == emptyText:
		return emptyIf(!y.hasEmpty)
	}
	return &texts{grammar.Without(x.rule, y.rule), x.hasEmpty && !y.hasEmpty, x.width}
}
