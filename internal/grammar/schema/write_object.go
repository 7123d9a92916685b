package schema

import (
	"math/bits"

	"hunch/internal/grammar"
)

// memberSyntax says how an object's members are written.
type memberSyntax interface {
	named(name string, value *formula) *grammar.Rule
	// unnamed is a member whose key is in keys, and is none of the names.
	unnamed(rule keyed, names []string) *grammar.Rule
}

// objectWriter writes the members in their order, and then any others.
type objectWriter struct {
	*writer
	layout
	syntax       memberSyntax
	shape        *objectShape
	members      []member
	names        []string
	size         span
	lastRequired int
	written      map[progress]*grammar.Rule
	regions      map[uint][]region
	tooFew       bool // some objects are left out, because their other keys would have to differ
}

// progress is a place in an object.
type progress struct {
	member  int  // the first that can still come
	count   int  // of those written, for as long as it matters
	pending uint // a bit for each of the shape's some that no member has met yet
}

const maxPending = 16

func (w *writer) object(a *objectShape, l layout, syntax memberSyntax) *grammar.Rule {
	if len(a.some) > maxPending {
		refuse(w.at, "an object must differ from over %d others; in place of oneOf use anyOf", maxPending)
	}
	o := &objectWriter{
		writer: w, layout: l, syntax: syntax, shape: a, size: a.size, lastRequired: -1,
		written: map[progress]*grammar.Rule{},
	}
	for _, declared := range []bool{true, false} {
		for _, m := range a.members {
			if m.declared == declared {
				o.members, o.names = append(o.members, m), append(o.names, m.name)
			}
		}
	}
	w.notation.order(o.members)
	for i, m := range o.members {
		if m.required {
			o.lastRequired = i
		}
	}
	counts := a.counts(w.solver)
	if o.size.least <= counts.least {
		o.size.least = 0
	}
	if o.size.most >= counts.most {
		o.size.most = unlimited
	}
	start := progress{pending: 1<<len(a.some) - 1}
	rule := choice(o.ending(start, l.empty), sequence(l.open, o.next(start)))
	if rule == nil && o.tooFew {
		refuse(a.sizeFrom, "cannot be enforced, since a key that the schema does not name could repeat; "+
			"name them in properties, or use an array")
	}
	return rule
}

func (o *objectWriter) ending(p progress, end *grammar.Rule) *grammar.Rule {
	if p.member <= o.lastRequired || p.count < o.size.least || p.pending != 0 {
		return nil
	}
	return end
}

// after is what may follow a member, which p does not count yet.
func (o *objectWriter) after(p progress) *grammar.Rule {
	if p.member++; p.count < o.size.least || o.size.most != unlimited {
		p.count++
	}
	return choice(o.ending(p, o.close), sequence(o.separator, o.next(p)))
}

// next is one member or more, and the end.
func (o *objectWriter) next(p progress) *grammar.Rule {
	if p.count == o.size.most {
		return nil
	}
	rule, known := o.written[p]
	if known {
		return rule
	}
	o.spend(12)
	if p.member == len(o.members) {
		rule = o.unnamedMembers(p)
	} else if m := o.members[p.member]; m.required {
		rule = o.namedMember(p, m.value, p.pending)
	} else {
		rule = choice(o.namedMember(p, m.value, p.pending), o.next(progress{p.member + 1, p.count, p.pending}))
	}
	o.written[p] = rule
	return rule
}

// namedMember starts with the member at p, which may or may not meet each of the undecided.
func (o *objectWriter) namedMember(p progress, value *formula, undecided uint) *grammar.Rule {
	name := o.members[p.member].name
	if undecided == 0 {
		if member := o.syntax.named(name, value); member != nil {
			return sequence(member, o.after(p))
		}
		return nil
	}
	o.spend(1)
	i := bits.TrailingZeros(undecided)
	some, bit := o.shape.some[i], uint(1)<<i
	if !o.hasKey(some.keys, name) {
		return o.namedMember(p, value, undecided&^bit)
	}
	meeting := o.namedMember(progress{p.member, p.count, p.pending &^ bit}, o.both(value, some.value), undecided&^bit)
	if some.value == o.always {
		return meeting
	}
	return choice(meeting, o.namedMember(p, value, undecided&^bit))
}
