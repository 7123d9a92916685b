package schema

import (
	"cmp"
	"slices"
)

// arrayShape is a set of arrays.
type arrayShape struct {
	size    span
	prefix  []*formula
	rest    *formula // for the items after the prefix; nil for any
	tallies []tally
	unique  *value // the keyword, if no item may come twice
	repeats bool   // some item must come twice
}

// tally bounds how many of the items from an index on are in a formula.
type tally struct {
	from  int
	match *formula
	count span
}

func (*arrayShape) kind() kind { return kindArray }

func (a *arrayShape) item(s *solver, i int) *formula {
	if i < len(a.prefix) {
		return a.prefix[i]
	}
	return cmp.Or(a.rest, s.always)
}

func (a *arrayShape) meet(s *solver, other shape) shape {
	b := other.(*arrayShape)
	length := max(len(a.prefix), len(b.prefix))
	met := &arrayShape{
		size: a.size.meet(b.size), rest: s.both(a.item(s, length), b.item(s, length)),
		tallies: slices.Concat(a.tallies, b.tallies),
		unique:  cmp.Or(a.unique, b.unique), repeats: a.repeats || b.repeats,
	}
	s.spend(length + len(met.tallies)*(1+length))
	for i := range length {
		met.prefix = append(met.prefix, s.both(a.item(s, i), b.item(s, i)))
	}
	if met.size.empty() || met.repeats && (met.unique != nil || met.size.most < 2) {
		return nil
	}
	for i := range min(met.size.least, length+1) {
		if s.empty(met.item(s, i)) {
			return nil
		}
	}
	for _, t := range met.tallies {
		if t.count.empty() || t.count.least > 0 && !met.mayMatch(s, t) {
			return nil
		}
	}
	return met
}

func (a *arrayShape) mayMatch(s *solver, t tally) bool {
	for i := t.from; i < a.size.most && i <= max(len(a.prefix), t.from); i++ {
		if !s.empty(s.both(a.item(s, i), t.match)) {
			return true
		}
	}
	return false
}

func (a *arrayShape) complement(s *solver) (others []shape) {
	for _, size := range a.size.complement() {
		others = append(others, &arrayShape{size: size})
	}
	for i, item := range a.prefix {
		if s.spend(1); item != s.always {
			s.spend(i)
			prefix := append(slices.Repeat([]*formula{s.always}, i), s.not(item))
			others = append(others, &arrayShape{size: span{i + 1, unlimited}, prefix: prefix})
		}
	}
	if a.rest == s.never {
		others = append(others, &arrayShape{size: span{len(a.prefix) + 1, unlimited}})
	} else if a.rest != nil {
		misfit := tally{len(a.prefix), s.not(a.rest), span{1, unlimited}}
		others = append(others, &arrayShape{size: anySize, tallies: []tally{misfit}})
	}
	for _, t := range a.tallies {
		for _, count := range t.count.complement() {
			others = append(others, &arrayShape{size: anySize, tallies: []tally{{t.from, t.match, count}}})
		}
	}
	if a.unique != nil {
		others = append(others, &arrayShape{size: anySize, repeats: true})
	}
	return others
}
