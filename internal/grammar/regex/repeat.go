package regex

import "hunch/internal/grammar"

// repeatBefore is for a repeat that has assertions in it.
func (b *builder) repeatBefore(n *node, next rest) rest {
	body, optional := n.parts[0], n.most-n.least
	switch {
	case body.width == 1 && body.asserts&lookingBack == 0 && next.width() != varying:
		passing := b.before(body, always(b.everything()))[atStart]
		failing := without(b.longerThan(next.width()), passing)
		return always(b.guardedRun(b.char(anyChar).times(n.least, n.most), failing, next[atStart]))
	case max(n.least, n.most) > maxCopies, n.most == grammar.Unbounded && body.asserts&^anchors != 0:
		b.parser.fail(n.offset, `a lookahead, \b or anchor cannot be enforced inside this repeat: `+
			"move it out, or give the repeat a count of at most %d", maxCopies)
		return next
	case n.most == grammar.Unbounded:
		// Of the turns that take a character, only the first can pass ^ and only the last $.
		middle := &node{kind: repeat, parts: n.parts, most: grammar.Unbounded}
		next, optional = b.plainBefore(middle, either(next, b.before(body, next))), 1
	}
	after := next
	for range optional {
		next = either(after, b.before(body, next))
	}
	for range n.least {
		next = b.before(body, next)
	}
	return next
}

func (b *builder) lazyBefore(n *node, next rest) rest {
	if next.width() == varying || next.width() == 0 {
		return b.plainBefore(n, next)
	}
	char, optional := b.plain(n.parts[0]), max(n.most-n.least, grammar.Unbounded)
	tooLate := concat(next[atStart], b.longerThan(0))
	return always(concat(char.times(n.least, n.least), b.guardedRun(char.times(0, optional), tooLate, next[atStart])))
}

// guardedRun is a run and then next, where no bad text starts inside the run, as in ((?!end).)*end. Next has
// one width and the bad texts are longer, which is what tells that they start inside.
func (b *builder) guardedRun(run, bad, next *texts) *texts {
	return without(concat(run, next), concat(b.everything(), bad))
}

func (b *builder) longerThan(w width) *texts {
	return b.char(anyChar).times(int(w)+1, grammar.Unbounded)
}
