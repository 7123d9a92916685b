package grammar

import (
	"cmp"
	"math"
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
	// shortest guesses the length of its shortest text, to guide a search.
	shortest int32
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

// hasEveryText may miss. It is how [Avoiding] ends at a tag, where a search would try all that is left of a count.
func (n *node) hasEveryText() bool {
	if !n.nullable || n.first != allBytes {
		return false
	}
	if n.op == opChoice {
		return slices.ContainsFunc(n.parts, (*node).hasEveryText)
	}
	return n.op == opRepeat && n.max == Unbounded && n.a.op == opBytes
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
	n.shortest = int32(min(n.guessShortest(), math.MaxInt32))
}

func (n *node) guessShortest() int {
	switch {
	case n.nullable:
		return 0
	case n.op == opText:
		return len(n.text)
	case n.op == opChoice:
		return int(slices.MinFunc(n.parts, byShortest).shortest)
	case n.op == opSequence:
		return int(n.a.shortest) + int(n.b.shortest)
	case n.op == opRepeat:
		return int(n.a.shortest) * int(n.min)
	case n.op == opBoth:
		return int(max(n.a.shortest, n.b.shortest))
	case n.op == opWithout:
		return int(max(n.a.shortest, 1))
	}
	return 1
}

func byShortest(a, b *node) int { return cmp.Compare(a.shortest, b.shortest) }
