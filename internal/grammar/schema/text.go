package schema

import (
	"cmp"
	"slices"
	"unicode/utf8"
)

// textShape is a set of strings.
type textShape struct {
	size   span // in code points
	only   *set // nil unless they are listed
	except []*set
	tests  []textTest
}

// textTest holds for the strings that are in a language, or if it is negated for those that are not.
type textTest struct {
	language language
	negated  bool
}

func (*textShape) kind() kind { return kindString }

// isFormat says whether the shape is one format and no more.
func (a *textShape) isFormat() bool {
	if a.size != anySize || a.only != nil || a.except != nil || len(a.tests) != 1 {
		return false
	}
	_, isFormat := a.tests[0].language.(*format)
	return isFormat && !a.tests[0].negated
}

func (a *textShape) meet(s *solver, other shape) shape {
	b := other.(*textShape)
	if a == whole[kindString] {
		return b
	}
	met := &textShape{size: a.size.meet(b.size), except: slices.Concat(a.except, b.except), tests: slices.Clip(a.tests)}
	s.spend(len(met.except) + len(a.tests)*len(b.tests))
	for _, test := range b.tests {
		if slices.Contains(a.tests, textTest{test.language, !test.negated}) {
			return nil
		}
		if !slices.Contains(a.tests, test) {
			met.tests = append(met.tests, test)
		}
	}
	if listed := cmp.Or(a.only, b.only); listed != nil {
		return met.list(s, listed, b.only, a)
	}
	switch {
	case met.size.empty():
		return nil
	case met.size == a.size && len(met.tests) == len(a.tests) && b.except == nil:
		return a
	}
	return met
}

// list returns the strings of the shape that are in one or two sets. Only tests that it cannot decide remain.
func (a *textShape) list(s *solver, listed, also *set, before *textShape) shape {
	var undecided []textTest
	only := listed.filter(&s.budget, func(text string) bool {
		s.spend(len(a.except) * (1 + len(text)/256))
		if also != nil && !also.has[text] || !a.size.has(utf8.RuneCountInString(text)) ||
			slices.ContainsFunc(a.except, func(except *set) bool { return except.has[text] }) {
			return false
		}
		for _, test := range a.tests {
			if !test.mayHold(&s.budget, text) {
				return false
			}
			if !test.holds(&s.budget, text) && !slices.Contains(undecided, test) {
				undecided = append(undecided, test)
			}
		}
		return true
	})
	switch {
	case only == nil:
		return nil
	case only == before.only && slices.Equal(undecided, before.tests):
		return before
	}
	return &textShape{size: anySize, only: only, tests: undecided}
}

func (a *textShape) complement(*solver) (others []shape) {
	for _, size := range a.size.complement() {
		others = append(others, &textShape{size: size})
	}
	if a.only != nil {
		others = append(others, &textShape{size: anySize, except: []*set{a.only}})
	}
	for _, test := range a.tests {
		others = append(others, &textShape{size: anySize, tests: []textTest{{test.language, !test.negated}}})
	}
	return others
}

// holds errs only towards false.
func (t textTest) holds(b *budget, text string) bool {
	return t.language.has(b, text, t.negated) != t.negated
}

// mayHold errs only towards true.
func (t textTest) mayHold(b *budget, text string) bool {
	return t.language.has(b, text, !t.negated) != t.negated
}

// hasKey says whether a formula has a string.
func (s *solver) hasKey(keys *formula, name string) bool {
	if keys == s.always {
		return true
	}
	shapes := s.restrict(&textShape{size: anySize, only: newSet([]string{name})}, keys, true)
	if len(shapes) > 0 && !slices.ContainsFunc(shapes, func(s shape) bool { return s.(*textShape).tests == nil }) {
		refuse(keys.at, "validators differ on whether the name %.200q has this format; use a pattern", name)
	}
	return len(shapes) > 0
}
