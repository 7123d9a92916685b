package schema

import (
	"cmp"
	"slices"
)

// provesNone returns the values of a shape that are in a formula, and whether it is certain that there are none.
func (s *solver) provesNone(base shape, f *formula) (inside []shape, none bool) {
	cuts := s.cuts
	inside = s.restrict(base, f, true)
	return inside, len(inside) == 0 && s.cuts == cuts
}

// subtract first tries to prove that there is nothing to take away, as with the branches of most oneOf, because there
// are as many ways to miss a schema as it has keywords and properties.
func (s *solver) subtract(base shape, f *formula) []shape {
	if _, none := s.provesNone(base, f); none {
		return []shape{base}
	}
	return s.restrict(base, f, false)
}

// branch is a part of a oneOf, with the values that it has of a shape.
type branch struct {
	formula *formula
	shapes  []shape
}

func (s *solver) inOne(base shape, parts []*formula) []shape {
	var branches []*branch
	for _, part := range parts {
		if shapes, none := s.provesNone(base, part); !none {
			branches = append(branches, &branch{part, shapes})
		}
	}
	if texts, allListed := s.listedOnce(branches); allListed {
		return listShapes(base.kind(), texts)
	}
	return union(s, base, branches, func(taken *branch) []shape {
		shapes, most := taken.shapes, max(len(taken.shapes), maxWaysToDiffer)
		for _, other := range branches {
			if other != taken && len(shapes) > 0 {
				shapes = s.simplest(s.fold(shapes, []*formula{other.formula}, s.subtract), most)
			}
		}
		return shapes
	})
}

// listedOnce takes linear time over the long oneOf that gives each constant a title.
func (s *solver) listedOnce(branches []*branch) (texts []string, allListed bool) {
	counts := map[string]int{}
	for _, b := range branches {
		if len(b.shapes) != 1 || listing(b.shapes[0]) == nil {
			return nil, false
		}
		s.spend(listing(b.shapes[0]).cost)
		for _, text := range listing(b.shapes[0]).list {
			counts[text]++
			texts = append(texts, text)
		}
	}
	return slices.DeleteFunc(texts, func(text string) bool { return counts[text] > 1 }), true
}

// simplest keeps the objects that say least. The ways in which a branch of a oneOf can miss all the others multiply,
// and the simplest, such as giving an optional tag, are those that a writer means. What it drops is still valid, so
// from then on an empty result proves nothing.
func (s *solver) simplest(shapes []shape, most int) []shape {
	if len(shapes) <= most || shapes[0].kind() != kindObject {
		return shapes
	}
	s.cuts++
	s.spend(len(shapes))
	weight := func(s shape) int { return len(s.(*objectShape).members) + 2*len(s.(*objectShape).some) }
	return slices.SortedStableFunc(slices.Values(shapes), func(a, b shape) int {
		return cmp.Compare(weight(a), weight(b))
	})[:most]
}

func (s *solver) inNoneOrSeveral(base shape, parts []*formula) []shape {
	shapes := s.fold([]shape{base}, parts, s.subtract)
	for i, part := range parts {
		shapes = s.gather(shapes, s.restrict(base, allOf(part, anyOf(parts[i+1:]...)), true))
	}
	return shapes
}
