package grammar

import "iter"

// derivation finds what may follow one byte.
type derivation struct {
	*pool
	b byte
	// alike narrows to the bytes that pass the same tests as b, and so have the same derivative.
	alike byteSet
	stamp uint64
	// unchecked is set where a result may lack any text without showing it.
	unchecked bool
}

// derive returns the texts of n that begin with b, less that byte, and the bytes for which the result is the same. It
// is p.nothing if there are none.
func (p *pool) derive(n *node, b byte, unchecked bool) (*node, byteSet) {
	p.lastID++
	d := derivation{pool: p, b: b, alike: allBytes, stamp: p.lastID, unchecked: unchecked}
	return d.of(n), d.alike
}

// derivatives yields a derivative of n for each class of alike bytes among some. Bytes that cannot begin n are left
// out.
func (p *pool) derivatives(n *node, among byteSet, unchecked bool) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		for among.keep(&n.first); !among.empty(); {
			next, alike := p.derive(n, among.lowest(), unchecked)
			if among.drop(&alike); !yield(next) {
				return
			}
		}
	}
}

func (d *derivation) of(n *node) *node {
	if !n.first.has(d.b) {
		d.alike.drop(&n.first)
		return d.nothing
	}
	// Ambiguous parses share nodes, and are polynomial because each is derived once. Stamps keep the modes apart.
	stamp := 2 * d.stamp
	if d.unchecked {
		stamp++
	}
	if n.stamp != stamp {
		d.spend(1)
		d.alike.keep(&n.first)
		n.derived, n.stamp = d.anew(n), stamp
	}
	return n.derived
}

func (d *derivation) anew(n *node) *node {
	switch n.op {
	case opBytes:
		return d.empty
	case opText:
		d.spend(len(n.text) / 256) // it is hashed again
		return d.text(n.text[1:])
	case opChoice:
		d.spend(len(n.parts) / 8)
		height := len(d.stack)
		for _, part := range n.parts {
			d.offer(d.of(part))
		}
		return d.choice(height)
	case opSequence:
		return d.ofSequence(n)
	case opRepeat:
		return d.push(d.of(n.a), d.afterOne(n))
	case opBoth, opWithout:
		return d.ofCombination(n)
	case opMachine:
		d.alike = byteRange(d.b, d.b)
		return d.check(d.running(n.machine, n.machine.Next(int(n.min), d.b), n.first))
	}
	return d.of(n.a)
}

func (d *derivation) ofSequence(n *node) *node {
	if !n.a.nullable {
		return d.push(d.of(n.a), n.b)
	}
	// A loop, since a list of optional parts can be long.
	height := len(d.stack)
	for ; n.op == opSequence && n.a.nullable; n = n.b {
		d.spend(1)
		d.offer(d.push(d.of(n.a), n.b))
	}
	d.offer(d.of(n))
	return d.choice(height)
}

// ofCombination checks only the result: if that has a text, it does not matter whether its operands have.
func (d *derivation) ofCombination(n *node) *node {
	unchecked := d.unchecked
	d.unchecked = true
	a, b := d.of(n.a), d.of(n.b)
	if d.unchecked = unchecked; n.op == opBoth {
		return d.check(d.both(a, b))
	}
	return d.check(d.without(a, b))
}

func (d *derivation) check(n *node) *node {
	if d.unchecked {
		return n
	}
	return d.checked(n)
}
