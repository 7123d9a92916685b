package schema

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// formula is a set of JSON values. References make cycles of formulas.
type formula struct {
	op    op
	parts []*formula
	kinds kindSet // of opKinds
	shape shape   // of opShape
	at    *value  // its subschema, if it is one

	id       uint32
	negation *formula
	factors  []*formula // what [solver.both] made it of
	solving  bool
	possible kindSet
	solved   *[kindCount][]shape
}

type op uint8

const (
	opAll op = iota
	opAny
	opOne
	opNot
	opKinds
	opShape // as with a keyword, values of another kind than the shape's all fit
)

// shape is a conjunction of constraints on one kind of value. It never changes.
type shape interface {
	kind() kind
	// meet returns the values in both, or nil if it can prove that there are none.
	meet(s *solver, other shape) shape
	// complement returns shapes that together have the other values of the kind. Only the reader's shapes need one.
	complement(s *solver) []shape
}

// literal is the shape of true, false or null, which no keyword constrains further.
type literal kind

func (l literal) kind() kind                 { return kind(l) }
func (l literal) meet(*solver, shape) shape  { return l }
func (l literal) complement(*solver) []shape { return nil }

// whole has the shape of all values of each kind.
var whole = [kindCount]shape{
	&objectShape{size: anySize}, &arrayShape{size: anySize}, &textShape{size: anySize}, &numberShape{},
	literal(kindTrue), literal(kindFalse), literal(kindNull),
}

func allOf(parts ...*formula) *formula { return &formula{op: opAll, parts: parts} }
func anyOf(parts ...*formula) *formula { return &formula{op: opAny, parts: parts} }
func ofKinds(kinds kindSet) *formula   { return &formula{op: opKinds, kinds: kinds} }
func where(s shape) *formula           { return &formula{op: opShape, shape: s} }

// exactly is the values of a shape, and none of another kind.
func exactly(s shape) *formula { return allOf(ofKinds(s.kind().set()), where(s)) }

func (s *solver) not(f *formula) *formula {
	if f.negation == nil {
		f.negation = &formula{op: opNot, parts: []*formula{f}, at: f.at, negation: f}
	}
	return f.negation
}

// both returns the same formula for the same factors, so that merging recursive schemas comes to an end.
func (s *solver) both(a, b *formula) *formula {
	switch {
	case a == b || a == s.never || b == s.always:
		return a
	case b == s.never || a == s.always:
		return b
	}
	factors := slices.Clone(factorsOf(a))
	for _, f := range factorsOf(b) {
		s.spend(1 + len(factors)/8)
		if slices.Contains(factors, f.negation) {
			return s.never
		}
		if !slices.Contains(factors, f) {
			factors = append(factors, f)
		}
	}
	var key []byte
	for _, f := range factors {
		if f.id == 0 {
			s.lastID++
			f.id = s.lastID
		}
		key = binary.LittleEndian.AppendUint32(key, f.id)
	}
	product := s.products[string(key)]
	if product == nil {
		product = &formula{op: opAll, parts: factors, factors: factors, at: cmp.Or(a.at, b.at)}
		s.products[string(key)] = product
	}
	return product
}

func factorsOf(f *formula) []*formula {
	if f.factors != nil {
		return f.factors
	}
	return []*formula{f}
}

// span is a range of counts.
type span struct{ least, most int }

// unlimited is past any count that a reply can reach.
const unlimited = 1 << 30

var anySize = span{0, unlimited}

func (a span) meet(b span) span { return span{max(a.least, b.least), min(a.most, b.most)} }
func (a span) empty() bool      { return a.least > a.most }
func (a span) has(n int) bool   { return a.least <= n && n <= a.most }

// after is what is left of the span once n are counted.
func (a span) after(n int) span {
	if a.most == unlimited {
		return span{max(a.least-n, 0), unlimited}
	}
	return span{max(a.least-n, 0), a.most - n}
}

func (a span) complement() (others []span) {
	if a.least > 0 {
		others = append(others, span{0, a.least - 1})
	}
	if a.most < unlimited {
		others = append(others, span{a.most + 1, unlimited})
	}
	return others
}
