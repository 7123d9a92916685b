package schema

import (
	"slices"

	"hunch/internal/grammar"
)

// checkInhabited compiles the whole rule, which would double the cost of most schemas if [writer.evident] did not
// spare it.
func (w *writer) checkInhabited(rule *grammar.Rule) {
	if rule != nil && !w.isEmpty(rule) {
		return
	}
	subject := "the schema"
	if w.firstEmpty != nil && w.firstEmpty.parent != nil {
		subject += ", and none fits " + w.firstEmpty.pointer()
	}
	refuse(nil, "no value that can be written fits %s; look for keywords that contradict each other, "+
		"or a recursion with no way out", subject)
}

// evident says whether the rule of a formula plainly has a text. It errs only towards false.
func (w *writer) evident(f *formula, known map[*formula]bool) bool {
	f = f.target()
	if found, seen := known[f]; seen {
		return found
	}
	defer w.leave(w.enter(f))
	known[f] = false
	for _, shapes := range slices.Backward(w.solve(f)[:]) { // the simplest kinds are the last
		if slices.ContainsFunc(shapes, func(s shape) bool { return w.evidentShape(s, known) }) {
			known[f] = true
			break
		}
	}
	return known[f]
}

func (w *writer) evidentShape(s shape, known map[*formula]bool) bool {
	switch s := s.(type) {
	case *objectShape:
		return s.some == nil && s.size.has(s.counts(w.solver).least) &&
			!slices.ContainsFunc(s.members, func(m member) bool { return m.required && !w.evident(m.value, known) })
	case *arrayShape:
		for i := range min(s.size.least, len(s.prefix)+1) {
			if !w.evident(s.item(w.solver, i), known) {
				return false
			}
		}
		return s.tallies == nil && !s.repeats && (s.unique == nil || s.size.least < 2)
	case *textShape:
		if s.except == nil && (s.tests == nil || s.isFormat()) {
			return true
		}
	case *numberShape:
		if s.offSteps == nil && !s.stepped() {
			return w.number(s) != nil
		}
	case literal:
		return true
	}
	rule := w.shape(s)
	return rule != nil && !w.isEmpty(rule)
}
