package regex

import "slices"

// Assertions are built from right to left. Each is then a condition on the whole rest of the text, which may depend
// on the character before it.

// place is all that an assertion can know about what precedes it.
type place int

const (
	atStart place = iota
	afterLineBreak
	afterWord
	afterOther
	places
)

// rest is the texts that may follow up to the end, at each kind of place. Places that do not differ share a pointer.
type rest [places]*texts

func always(t *texts) rest { return rest{t, t, t, t} }

func (r rest) width() width {
	if r != always(r[atStart]) {
		return varying
	}
	return r[atStart].width
}

func combine(x, y rest, op func(x, y *texts) *texts) (z rest) {
	for i := range places {
		for j := range i {
			if x[j] == x[i] && y[j] == y[i] {
				z[i] = z[j]
			}
		}
		if z[i] == nil {
			z[i] = op(x[i], y[i])
		}
	}
	return z
}

func either(x, y rest) rest {
	return combine(x, y, func(x, y *texts) *texts { return union(x, y) })
}

// before is a node followed by the rest.
func (b *builder) before(n *node, next rest) rest {
	if !b.parser.spend(int(places)+len(n.parts), n.offset) {
		return always(noText)
	}
	switch {
	case n.asserts == 0:
		return b.plainBefore(n, next)
	case n.kind == sequence:
		return b.sequenceBefore(n.parts, next)
	case n.kind == repeat:
		return b.repeatBefore(n, next)
	case n.kind == lazyRepeat:
		return b.lazyBefore(n, next)
	case n.kind == choice:
		return b.choiceBefore(n.parts, next)
	case n.kind == notAhead:
		return combine(next, b.before(n.parts[0], always(b.everything())), without)
	}
	return combine(next, b.condition(n), b.both)
}

func (b *builder) condition(n *node) rest {
	startingWith := func(ranges []rune) *texts { return concat(b.char(ranges), b.everything()) }
	switch n.kind {
	case textStart:
		return rest{b.everything(), noText, noText, noText}
	case lineStart:
		return rest{b.everything(), b.everything(), noText, noText}
	case textEnd:
		return always(emptyText)
	case lineEnd:
		return always(union(emptyText, startingWith(b.parser.dialect.lineBreaks)))
	case ahead:
		return b.before(n.parts[0], always(b.everything()))
	}
	word, other := startingWith(wordChars), union(emptyText, startingWith(complement(wordChars)))
	if n.kind == noWordBorder {
		word, other = other, word
	}
	return rest{word, word, other, word}
}

func (b *builder) plainBefore(n *node, next rest) rest {
	t := b.plain(n)
	if next == always(next[atStart]) {
		return always(concat(t, next[atStart]))
	}
	var moved *texts
	if next[afterLineBreak] == next[afterOther] && next[afterWord] == next[afterOther] {
		moved = concat(b.nonEmpty(n), next[afterOther])
	} else {
		endingIn := func(ranges []rune) *texts { return concat(b.everything(), b.char(ranges)) }
		line, word := endingIn(b.parser.dialect.lineBreaks), endingIn(wordChars)
		others := complement(slices.Sorted(slices.Values(slices.Concat(b.parser.dialect.lineBreaks, wordChars))))
		moved = union(
			concat(b.both(t, line), next[afterLineBreak]),
			concat(b.both(t, word), next[afterWord]),
			concat(b.both(t, endingIn(others)), next[afterOther]))
	}
	if t.hasEmpty {
		return either(always(moved), next)
	}
	return always(moved)
}

// sequenceBefore takes each run of plain parts at once, so that the rule is no deeper than it has assertions.
func (b *builder) sequenceBefore(parts []*node, next rest) rest {
	for end := len(parts); end > 0; {
		start := end - 1
		for start > 0 && parts[start].asserts == 0 && parts[start-1].asserts == 0 {
			start--
		}
		next, end = b.before(groupNode(sequence, parts[start:end]...), next), start
	}
	return next
}

// choiceBefore joins by halves, so that many alternatives make a shallow rule.
func (b *builder) choiceBefore(parts []*node, next rest) rest {
	half := len(parts) / 2
	left, right := groupNode(choice, parts[:half]...), groupNode(choice, parts[half:]...)
	return either(b.before(left, next), b.before(right, next))
}
