package schema

import (
	"slices"

	"hunch/internal/grammar"
)

// writer spells formulas as rules. Throughout, a nil rule has no text.
type writer struct {
	*solver
	notation *notation
	rules    map[*formula]*ruleInProgress
}

type ruleInProgress struct {
	rule   *grammar.Rule
	define func(*grammar.Rule) // not nil once the rule has been used inside itself
	done   bool
}

func newWriter(s *solver, n *notation) *writer {
	return &writer{solver: s, notation: n, rules: map[*formula]*ruleInProgress{}}
}

func (w *writer) value(f *formula) *grammar.Rule {
	if f = f.target(); f == w.always || f.op == opAll && len(f.parts) == 0 {
		return w.notation.anything[kindCount]
	}
	if r := w.rules[f]; r != nil {
		if !r.done && r.define == nil {
			r.rule, r.define = grammar.Forward()
		}
		return r.rule
	}
	r := &ruleInProgress{}
	w.rules[f] = r
	rule := w.ofKinds(f, allKinds)
	if r.done = true; r.define == nil {
		r.rule = rule
	} else if rule == nil {
		r.define(grammar.Choice())
	} else {
		r.define(rule)
	}
	return r.rule
}

func (w *writer) ofKinds(f *formula, kinds kindSet) *grammar.Rule {
	defer w.leave(w.enter(f))
	var rules []*grammar.Rule
	for k, shapes := range w.solve(f.target()) {
		for i := 0; i < len(shapes) && kinds.has(kind(k)); i++ {
			rules = append(rules, w.shape(shapes[i]))
		}
	}
	return choice(rules...)
}

func (w *writer) shape(s shape) *grammar.Rule {
	if w.spend(1); s == whole[s.kind()] {
		return w.notation.anything[s.kind()]
	}
	switch s := s.(type) {
	case *objectShape:
		return w.object(s, objectLayout, w)
	case *arrayShape:
		return w.array(s)
	case *numberShape:
		return w.number(s)
	}
	t := s.(*textShape)
	if t.only == nil && t.except == nil && t.tests == nil {
		return w.notation.enclose(repeat(w.notation.char, t.size))
	}
	return w.notation.enclose(w.textBody(t, w.notation.chars(), false))
}

func (w *writer) named(name string, value *formula) *grammar.Rule {
	w.spend(len(name) / 16)
	return sequence(w.notation.namedKey(name), w.value(value))
}

func (w *writer) unnamed(rule keyed, names []string) *grammar.Rule {
	return sequence(w.notation.key(w.keys(rule.keys, names, w.notation.chars())), w.value(rule.value))
}

func (w *writer) keys(keys *formula, except []string, sp spelling) *grammar.Rule {
	var rule *grammar.Rule
	for _, s := range w.solve(keys.target())[kindString] {
		rule = choice(rule, w.textBody(s.(*textShape), sp, false))
	}
	if rule == nil || except == nil {
		return rule
	}
	return grammar.Without(rule, w.texts(except, sp))
}

// textBody is a shape's strings without their quotes. If wide, it takes in those on which validators differ.
func (w *writer) textBody(t *textShape, sp spelling, wide bool) *grammar.Rule {
	if t.only != nil {
		return w.texts(slices.DeleteFunc(slices.Clone(t.only.list), func(text string) bool {
			return slices.ContainsFunc(t.tests, func(test textTest) bool { return !test.holds(&w.budget, text) })
		}), sp)
	}
	var rule, unwanted *grammar.Rule
	for _, test := range t.tests {
		if language := test.language.rule(&w.budget, sp, test.negated != wide); test.negated {
			unwanted = choice(unwanted, language)
		} else {
			rule = intersect(rule, language)
		}
		w.spend(1)
	}
	if rule == nil || t.size != anySize {
		rule = intersect(rule, repeat(anyChar[sp], t.size))
	}
	for _, except := range t.except {
		unwanted = choice(unwanted, w.texts(except.list, sp))
	}
	if unwanted == nil {
		return rule
	}
	return grammar.Without(rule, unwanted)
}

func (w *writer) texts(texts []string, sp spelling) *grammar.Rule {
	rules := make([]*grammar.Rule, len(texts))
	for i, t := range texts {
		w.spend(1 + len(t)/16)
		rules[i] = text(sp.text(t))
	}
	return choice(rules...)
}
