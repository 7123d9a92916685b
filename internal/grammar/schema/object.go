package schema

import "slices"

// objectShape is a set of objects.
type objectShape struct {
	size     span
	sizeFrom *value // the keyword that gave the least size, for errors
	members  []member
	others   []keyed // each holds for all keys that are no member's
	some     []keyed // each holds for some key, a member's or not
}

// member has all that is known of the value at one key.
type member struct {
	name     string
	value    *formula
	required bool
	declared bool // by properties, whose order it then takes
}

// keyed ties values to keys.
type keyed struct{ keys, value *formula }

func (*objectShape) kind() kind { return kindObject }

// other is what a key that is no member's may hold.
func (a *objectShape) other(s *solver, name string) *formula {
	f := s.always
	for _, rule := range a.others {
		if s.hasKey(rule.keys, name) {
			f = s.both(f, rule.value)
		}
	}
	return f
}

func (a *objectShape) meet(s *solver, other shape) shape {
	b := other.(*objectShape)
	s.spend(a.cost() + b.cost() + len(b.others)*(len(a.others)+len(b.others))/16)
	met := &objectShape{size: a.size.meet(b.size), others: joined(a.others, b.others), some: joined(a.some, b.some)}
	if met.sizeFrom = a.sizeFrom; b.size.least > a.size.least {
		met.sizeFrom = b.sizeFrom
	}
	if met.size.empty() || !met.merge(s, a, b) || !met.mayHaveSize(s) {
		return nil
	}
	for _, rule := range met.some {
		if !met.mayHave(s, rule) {
			return nil
		}
	}
	if met.size == a.size && len(met.others) == len(a.others) && len(met.some) == len(a.some) &&
		slices.Equal(met.members, a.members) {
		return a
	}
	return met
}

// cost is that of going through the shape, in steps.
func (a *objectShape) cost() int {
	bytes := 0
	for _, m := range a.members {
		bytes += 64 + len(m.name)
	}
	return 1 + bytes/256 + len(a.others) + len(a.some)
}

func joined(a, b []keyed) []keyed {
	a = slices.Clip(a)
	for _, rule := range b {
		if !slices.Contains(a, rule) {
			a = append(a, rule)
		}
	}
	return a
}

// merge takes the members of two shapes, and reports whether the required ones can be there.
func (a *objectShape) merge(s *solver, first, second *objectShape) bool {
	index := make(map[string]int, len(second.members))
	for i, m := range second.members {
		index[m.name] = i
	}
	const taken = -1
	shared := map[string]member{}
	a.members = make([]member, 0, max(len(first.members), len(second.members)))
	for _, m := range first.members {
		i, inBoth := index[m.name]
		if !inBoth {
			m.value = s.both(m.value, second.other(s, m.name))
		} else {
			m.value, m.required = s.both(m.value, second.members[i].value), m.required || second.members[i].required
			if !m.declared && second.members[i].declared {
				shared[m.name] = m
				continue
			}
			index[m.name] = taken
		}
		if m.required && s.empty(m.value) {
			return false
		}
		a.members = append(a.members, m)
	}
	for _, m := range second.members {
		if index[m.name] == taken {
			continue
		}
		if merged, inBoth := shared[m.name]; inBoth {
			m.value, m.required = merged.value, merged.required
		} else {
			m.value = s.both(first.other(s, m.name), m.value)
		}
		if m.required && s.empty(m.value) {
			return false
		}
		a.members = append(a.members, m)
	}
	return true
}

func (a *objectShape) closed(s *solver) bool {
	return slices.Contains(a.others, keyed{s.always, s.never})
}

// counts returns how many members an object can have, whatever its size allows.
func (a *objectShape) counts(s *solver) (counts span) {
	for _, m := range a.members {
		if m.required {
			counts.least++
		}
		if m.value != s.never {
			counts.most++
		}
	}
	if !a.closed(s) {
		counts.most = unlimited
	}
	return counts
}

func (a *objectShape) mayHaveSize(s *solver) bool { return !a.size.meet(a.counts(s)).empty() }

func (a *objectShape) mayHave(s *solver, rule keyed) bool {
	return !a.closed(s) || slices.ContainsFunc(a.members, func(m member) bool {
		return s.hasKey(rule.keys, m.name) && !s.empty(s.both(m.value, rule.value))
	})
}

func (a *objectShape) complement(s *solver) (others []shape) {
	for _, size := range a.size.complement() {
		others = append(others, &objectShape{size: size, sizeFrom: a.sizeFrom})
	}
	s.spend(4 * a.cost())
	var names []string
	var free []member // so that they need not come after the key that misfits
	for _, m := range a.members {
		names, free = append(names, m.name), append(free, member{name: m.name, value: s.always})
		if m.required || m.value != s.always {
			misfit := member{name: m.name, value: s.not(m.value), required: !m.required}
			others = append(others, &objectShape{size: anySize, members: []member{misfit}})
		}
	}
	for _, rule := range a.others {
		keys := rule.keys
		if names != nil {
			keys = s.both(keys, where(&textShape{size: anySize, except: []*set{newSet(names)}}))
		}
		others = append(others, &objectShape{size: anySize, members: free, some: []keyed{{keys, s.not(rule.value)}}})
	}
	return others
}
