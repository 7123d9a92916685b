package grammar

import (
	"cmp"
	"slices"
)

// These make nodes in their normal form.

func (p *pool) text(text string) *node {
	if text == "" {
		return p.empty
	}
	return p.intern(&node{op: opText, text: text})
}

// pair is a then b.
func (p *pool) pair(a, b *node) *node {
	switch {
	case a == p.nothing || b == p.empty:
		return a
	case b == p.nothing || a == p.empty:
		return b
	}
	return p.intern(&node{op: opSequence, a: a, b: b})
}

// push is a then b, regrouped so that it does not begin with a sequence. What follows the head is then a parser's
// stack, which the next byte leaves alone however deep it is.
func (p *pool) push(a, b *node) *node {
	for ; a.op == opSequence && b != p.empty; a = a.a {
		b = p.pair(a.b, b)
	}
	return p.pair(a, b)
}

// offer adds a part to the choice that is being made.
func (p *pool) offer(part *node) {
	if part.op != opChoice {
		p.stack = append(p.stack, part)
		return
	}
	p.spend(len(part.parts) / 4)
	p.stack = append(p.stack, part.parts...)
}

// choice makes one of what has been offered since the stack had a height.
func (p *pool) choice(height int) *node {
	parts := p.stack[height:]
	if p.stack = p.stack[:height]; len(parts) > 1 {
		p.spend(len(parts))
		slices.SortFunc(parts, func(a, b *node) int { return cmp.Compare(a.id, b.id) })
		parts = slices.Compact(parts)
	}
	switch len(parts) {
	case 0:
		return p.nothing
	case 1:
		return parts[0]
	}
	return p.intern(&node{op: opChoice, parts: parts})
}

func (p *pool) either(a, b *node) *node {
	height := len(p.stack)
	p.offer(a)
	p.offer(b)
	return p.choice(height)
}

func (p *pool) repeat(a *node, least, most int32) *node {
	switch {
	case most != Unbounded && least > most:
		return p.nothing
	case most == 0 || a == p.empty || a == p.nothing && least == 0:
		return p.empty
	case a == p.nothing || least == 1 && most == 1:
		return a
	case a.nullable:
		least = 0
	}
	return p.intern(&node{op: opRepeat, a: a, min: least, max: most})
}

// afterOne is what is left of a repeat after one text that is not empty.
func (p *pool) afterOne(n *node) *node {
	if n.max == Unbounded && n.min == 0 {
		return n
	}
	return p.repeat(n.a, max(n.min-1, 0), max(n.max-1, Unbounded))
}

func (p *pool) both(a, b *node) *node {
	switch {
	case a == b || a == p.nothing:
		return a
	case b == p.nothing:
		return b
	}
	return p.intern(&node{op: opBoth, a: a, b: b})
}

func (p *pool) without(a, b *node) *node {
	switch {
	case a == b || a == p.nothing || b.hasEveryText():
		return p.nothing
	case b == p.nothing:
		return a
	}
	return p.intern(&node{op: opWithout, a: a, b: b})
}

func (p *pool) running(m *Machine, state int, alphabet byteSet) *node {
	if state < 0 {
		return p.nothing
	}
	return p.intern(&node{op: opMachine, machine: m, min: int32(state), first: alphabet})
}
