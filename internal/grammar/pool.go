package grammar

import (
	"hash/maphash"
	"slices"
)

// pool makes nodes, in a normal form and each only once, so that a regular rule has finitely many derivatives. Only
// speed depends on that, so a pool can forget its nodes at any time.
type pool struct {
	interned       map[uint64]*node
	nothing, empty *node
	lastID         uint64
	// columns are those of the rule that was compiled.
	columns
	// pending, during compilation, lists the nodes whose properties may yet change.
	pending *[]*node
	// stack holds the parts of the choices that are being made.
	stack []*node

	// work is the steps that are left, and grown the bytes allocated since someone last took that figure.
	work, grown int
}

func (p *pool) init() {
	p.interned, p.lastID = map[uint64]*node{}, 2
	p.nothing = &node{op: opChoice, id: 1, finite: true}
	p.empty = &node{op: opText, id: 2, finite: true, nullable: true}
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
	if o := p.interned[hash]; o != nil && o.op == n.op && o.a == n.a && o.b == n.b &&
		o.min == n.min && o.max == n.max && o.text == n.text && o.machine == n.machine &&
		slices.Equal(o.parts, n.parts) && (n.op != opBytes || o.first == n.first) {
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
