package grammar

import (
	"cmp"
	"hash/maphash"
	"slices"
)

// node is a compiled rule, or a derivative of one. Its set of texts never changes.
type node struct {
	op op
	// nullable is set if it has the empty text, and finite only if it has finitely many.
	nullable, finite bool
	// verdict is what a search for any text has found.
	verdict verdict
	// min and max are a repeat's counts. min is also a machine's state.
	min, max int32
	id       uint64
	// first has the bytes that a text can begin with. It may have more only where a search is needed to tell. A node
	// that is neither nullable nor has a first byte is dead, as a recursion with no way out is.
	first byteSet

	// a and b are the operands. A sequence has two, and a forward node has its body in a.
	a, b    *node
	parts   []*node // of a choice, by rising id
	text    string
	machine *Machine

	// derived is the result of the derivation that has this stamp.
	stamp   uint64
	derived *node
}

// nodeBytes is the size of a node and its entry in the pool.
const nodeBytes = 176

func (n *node) dead() bool { return !n.nullable && n.first.empty() }

// pool makes nodes, in a normal form and each only once, so that a regular rule has finitely many derivatives. Only
// speed depends on that, so a pool can forget its nodes at any time.
type pool struct {
	interned       map[uint64]*node
	nothing, empty *node
	lastID         uint64
	// pending, during compilation, lists the nodes whose properties may yet change.
	pending *[]*node
	// stack holds the parts of the choices that are being made.
	stack []*node

	// work is the steps that are left, and grown the bytes allocated since someone last took that figure.
	work, grown int
}

func (p *pool) init() {
	p.interned, p.lastID = map[uint64]*node{}, 2
	p.nothing, p.empty = &node{op: opChoice, id: 1, finite: true}, &node{op: opText, id: 2, finite: true, nullable: true}
}

// exhausted is the panic that abandons an operation when its work is spent. It never leaves the package.
type exhausted struct{}

// spend is called only where every node and table is consistent.
func (p *pool) spend(steps int) {
	if p.work -= steps; p.work < 0 {
		panic(exhausted{})
	}
}

// within runs an operation that may take so many steps. It returns those that are left, or less than 0 if it gave up.
func (p *pool) within(steps int, operation func()) (left int) {
	p.work, p.stack = steps, p.stack[:0]
	defer func() {
		if cause := recover(); cause != nil && cause != (exhausted{}) {
			panic(cause)
		}
		left = p.work
	}()
	operation()
	return p.work
}

// stepsPerNode is what making a node costs beside a step of a derivation.
const stepsPerNode = 4

var textSeed = maphash.MakeSeed()

func mix(hash, value uint64) uint64 {
	hash = (hash ^ value) * 0x9e3779b97f4a7c15
	return hash ^ hash>>32
}

// intern returns the node that equals n, which it does not keep.
func (p *pool) intern(n *node) *node {
	hash := mix(mix(1, uint64(n.op)), uint64(n.min)<<32|uint64(uint32(n.max)))
	switch {
	case n.b != nil:
		hash = mix(mix(hash, n.a.id), n.b.id)
	case n.a != nil:
		hash = mix(hash, n.a.id)
	case n.op == opText:
		hash = mix(hash, maphash.String(textSeed, n.text))
	case n.op == opChoice:
		for _, part := range n.parts {
			hash = mix(hash, part.id)
		}
	default:
		for _, word := range n.first {
			hash = mix(hash, word)
		}
		hash = mix(hash, maphash.Comparable(textSeed, n.machine))
	}
	if o := p.interned[hash]; o != nil && o.op == n.op && o.a == n.a && o.b == n.b && o.min == n.min && o.max == n.max &&
		o.text == n.text && o.machine == n.machine && slices.Equal(o.parts, n.parts) &&
		(n.op != opBytes || o.first == n.first) {
		return o
	}
	made := p.add(&node{
		op: n.op, a: n.a, b: n.b, parts: slices.Clone(n.parts), text: n.text, machine: n.machine,
		min: n.min, max: n.max, first: n.first,
	})
	p.interned[hash] = made
	return made
}

func (p *pool) add(n *node) *node {
	p.spend(stepsPerNode + len(n.parts)/4)
	p.lastID++
	n.id, p.grown = p.lastID, p.grown+nodeBytes+8*len(n.parts)
	if n.describe(); p.pending != nil {
		*p.pending = append(*p.pending, n)
	}
	return n
}

// describe sets a node's properties from those of its operands.
func (n *node) describe() {
	a, b := n.a, n.b
	switch n.op {
	case opText:
		n.finite = true
		n.first.add(n.text[0])
	case opBytes:
		n.finite = true
	case opMachine:
		n.nullable = n.machine.Accepts(int(n.min))
	case opChoice:
		n.finite = true
		for _, part := range n.parts {
			n.nullable, n.finite = n.nullable || part.nullable, n.finite && part.finite
			n.first.join(&part.first)
		}
	case opSequence:
		if n.nullable, n.finite = a.nullable && b.nullable, a.finite && b.finite; !b.dead() {
			n.first = a.first
		}
		if a.nullable {
			n.first.join(&b.first)
		}
	case opRepeat:
		n.nullable, n.finite, n.first = n.min == 0 || a.nullable, a.finite && n.max != Unbounded, a.first
	case opBoth:
		n.nullable, n.finite, n.first = a.nullable && b.nullable, a.finite || b.finite, a.first
		n.first.keep(&b.first)
	case opWithout:
		n.nullable, n.finite, n.first = a.nullable && !b.nullable, a.finite, a.first
	case opNonEmpty:
		n.first = a.first
	case opForward:
		if a != nil {
			n.nullable, n.first = a.nullable, a.first
		}
	}
}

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
	case a == b || a == p.nothing:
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
