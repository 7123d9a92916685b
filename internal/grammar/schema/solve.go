package schema

import "slices"

// solver reduces formulas to shapes. A shape's properties and items stay formulas, and are solved when needed.
type solver struct {
	budget
	always, never *formula
	products      map[string]*formula
	lastID        uint32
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
			solved[k] = s.restrict(all, f, true)
		}
		f.solved, f.solving = &solved, false
	}
	return f.solved
}

// kinds has every kind of which a formula may have a value.
func (s *solver) kinds(f *formula) (kinds kindSet) {
	if f = f.target(); f.solving {
		return allKinds
	}
	for k, shapes := range s.solve(f) {
		if len(shapes) > 0 {
			kinds |= kind(k).set()
		}
	}
	return kinds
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

// subtract first tries to prove that there is nothing to take away, as with the branches of most oneOf, because there
// are as many ways to miss a schema as it has keywords and properties.
func (s *solver) subtract(base shape, f *formula) []shape {
	if len(s.restrict(base, f, true)) == 0 {
		return []shape{base}
	}
	return s.restrict(base, f, false)
}

func (s *solver) inOne(base shape, parts []*formula) []shape {
	var possible []*formula
	inside := map[*formula][]shape{}
	for _, part := range parts {
		if shapes := s.restrict(base, part, true); len(shapes) > 0 {
			possible, inside[part] = append(possible, part), shapes
		}
	}
	i := -1
	return union(s, base, possible, func(part *formula) []shape {
		i++
		return s.fold(s.fold(inside[part], possible[:i], s.subtract), possible[i+1:], s.subtract)
	})
}

func (s *solver) inNoneOrSeveral(base shape, parts []*formula) []shape {
	shapes := s.fold([]shape{base}, parts, s.subtract)
	for i, part := range parts {
		shapes = s.gather(shapes, s.restrict(base, allOf(part, anyOf(parts[i+1:]...)), true))
	}
	return shapes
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

// union joins subsets of base. One that is base itself stands for them all.
func union[Part any](s *solver, base shape, parts []Part, subset func(Part) []shape) (shapes []shape) {
	for _, part := range parts {
		some := subset(part)
		if slices.Contains(some, base) {
			return []shape{base}
		}
		shapes = s.gather(shapes, some)
	}
	return shapes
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
