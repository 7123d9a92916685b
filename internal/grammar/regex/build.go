package regex

import (
	"encoding/binary"
	"slices"

	"hunch/internal/grammar"
)

// builder turns a tree into a rule. The parts that have no assertion have texts of their own, and are built here.
type builder struct {
	parser  *parser
	spell   func(ranges []rune) *grammar.Rule
	spelled map[string]*texts
	built   map[*node]*texts
	all     *texts
}

func newBuilder(p *parser, spell func([]rune) *grammar.Rule) *builder {
	if spell == nil {
		spell = func(ranges []rune) *grammar.Rule { return grammar.Chars(ranges...) }
	}
	return &builder{parser: p, spell: spell, spelled: map[string]*texts{}, built: map[*node]*texts{}}
}

func (b *builder) char(ranges []rune) *texts {
	if len(ranges) == 0 {
		return noText
	}
	var key []byte
	for _, c := range ranges {
		key = binary.AppendUvarint(key, uint64(c))
	}
	t := b.spelled[string(key)]
	if t == nil {
		if !b.parser.spend(len(ranges), 0) {
			return noText
		}
		t = &texts{rule: b.spell(slices.Clone(ranges)), width: 1}
		b.spelled[string(key)] = t
	}
	return t
}

func (b *builder) everything() *texts {
	if b.all == nil {
		b.all = b.char(anyChar).times(0, grammar.Unbounded)
	}
	return b.all
}

// plain is the texts that a node matches with none of its assertions holding.
func (b *builder) plain(n *node) *texts {
	if t := b.built[n]; t != nil {
		return t
	}
	parts := make([]*texts, len(n.parts))
	for i, part := range n.parts {
		parts[i] = b.plain(part)
	}
	t := noText
	switch n.kind {
	case class:
		t = b.char(n.ranges)
	case sequence:
		t = concat(parts...)
	case choice:
		t = union(parts...)
	case repeat, lazyRepeat:
		if n.least == 0 && n.most == grammar.Unbounded && slices.Equal(n.parts[0].ranges, anyChar) {
			t = b.everything()
		} else {
			t = parts[0].times(n.least, n.most)
		}
	}
	b.built[n] = t
	return t
}

func (b *builder) nonEmpty(n *node) *texts {
	if n.kind == repeat && n.least == 0 && n.most != 0 && !b.plain(n.parts[0]).hasEmpty {
		return b.plain(n.parts[0]).times(1, n.most)
	}
	return without(b.plain(n), emptyText)
}
