package schema

import "slices"

// solver reduces formulas to shapes. A shape's properties and items stay formulas, and are solved when needed.
type solver struct {
	budget
	always, never *formula
	products      map[string]*formula
	lastID        uint32
	firstEmpty    *value // a subschema with no value, as a hint if the whole has none
	cuts          int    // how often [solver.simplest] has dropped shapes
}

func newSolver() *solver {
	s := &solver{always: ofKinds(allKinds), never: ofKinds(0), products: map[string]*formula{}}
	s.always.negation, s.never.negation = s.never, s.always
	return s
}

// solve returns a formula's values as a union of shapes for each kind.
func (s *solver) solve(f *formula) *[kindCount][]shape {
	if f.solved == nil {
		f.solving = true
		var solved [kindCount][]shape
		for k, all := range whole {
			cuts := s.cuts
			if solved[k] = s.restrict(all, f, true); len(solved[k]) > 0 || s.cuts > cuts {
				f.possible |= kind(k).set()
			}
			s.cuts = cuts // possible accounts for them, so they spoil no proof that this is a part of
		}
		if f.possible == 0 && f.op == opAll && f.factors == nil && s.firstEmpty == nil {
			s.firstEmpty = f.at
		}
		f.solved, f.solving = &solved, false
	}
	return f.solved
}

// kinds has every kind of which a formula may have a value.
func (s *solver) kinds(f *formula) kindSet {
	if f = f.target(); f.solving {
		return allKinds
	}
	s.solve(f)
	return f.possible
}

// empty errs only towards false.
func (s *solver) empty(f *formula) bool { return s.kinds(f) == 0 }

// target looks through a subschema that only refers to another, so that they share their work and their rule.
func (f *formula) target() *formula {
	for range 8 { // references may go round in a circle
		if f.op != opAll || len(f.parts) != 1 {
			break
		}
		f = f.parts[0]
	}
	return f
}

// restrict returns the values of a shape that are in a formula, or with inside false those that are not.
func (s *solver) restrict(base shape, f *formula, inside bool) []shape {
	defer s.leave(s.enter(f))
	switch {
	case f.op == opKinds:
		return keepIf(f.kinds.has(base.kind()) == inside, base)
	case f.op == opShape && f.shape.kind() != base.kind():
		return keepIf(inside, base)
	case f.op == opShape && inside:
		return s.meet(base, f.shape)
	case f.op == opShape:
		return union(s, base, f.shape.complement(s), func(other shape) []shape { return s.meet(base, other) })
	case f.op == opNot && inside:
		return s.subtract(base, f.parts[0])
	case f.op == opNot:
		return s.restrict(base, f.parts[0], true)
	case f.op == opOne && inside:
		return s.inOne(base, f.parts)
	case f.op == opOne:
		return s.inNoneOrSeveral(base, f.parts)
	}
	side := func(base shape, part *formula) []shape {
		if f.op == opAny && !inside {
			return s.subtract(base, part)
		}
		return s.restrict(base, part, inside)
	}
	if (f.op == opAll) == inside {
		return s.fold([]shape{base}, f.parts, side)
	}
	return union(s, base, f.parts, func(part *formula) []shape { return side(base, part) })
}

func (s *solver) meet(a, b shape) []shape {
	met := a.meet(s, b)
	return keepIf(met != nil, met)
}

func keepIf(keep bool, s shape) []shape {
	if keep {
		return []shape{s}
	}
	return nil
}

// fold narrows shapes by each part in turn.
func (s *solver) fold(shapes []shape, parts []*formula, narrow func(shape, *formula) []shape) []shape {
	for _, part := range parts {
		if len(shapes) == 0 {
			break
		}
		var next []shape
		for _, base := range shapes {
			next = s.gather(next, narrow(base, part))
		}
		shapes = next
	}
	return shapes
}

// union joins subsets of base. One that is base itself stands for them all, and lists become one.
func union[Part any](s *solver, base shape, parts []Part, subset func(Part) []shape) []shape {
	var shapes, lists []shape
	for _, part := range parts {
		some := subset(part)
		if slices.Contains(some, base) {
			return []shape{base}
		}
		if len(some) == 1 && listing(some[0]) != nil {
			lists = append(lists, some[0])
		} else {
			shapes = s.gather(shapes, some)
		}
	}
	if len(lists) < 2 {
		return s.gather(shapes, lists)
	}
	var texts []string
	for _, list := range lists {
		s.spend(listing(list).cost)
		texts = append(texts, listing(list).list...)
	}
	return s.gather(shapes, listShapes(base.kind(), texts))
}

func (s *solver) gather(shapes, more []shape) []shape {
	if len(shapes) == 0 {
		return slices.Clip(more)
	}
	if len(shapes)+len(more) > maxAlternatives {
		refuse(s.at, "one value has over %d alternatives; combine fewer of anyOf, oneOf, not, if and dependencies",
			maxAlternatives)
	}
	s.spend(len(more) * (1 + len(shapes)/64))
	for _, one := range more {
		if !slices.Contains(shapes, one) {
			shapes = append(shapes, one)
		}
	}
	return shapes
}
