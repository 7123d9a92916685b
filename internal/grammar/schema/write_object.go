package schema

import (
	"math/bits"
	"slices"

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
			if m.declared != declared {
				continue
			}
			if m.required {
				o.lastRequired = len(o.members)
			}
			o.members, o.names = append(o.members, m), append(o.names, m.name)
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
		refuse(w.at, "minProperties cannot be enforced, since a key that the schema does not name could repeat; "+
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
	o.spend(4)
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

// unnamedMembers starts with those that meet what is pending.
func (o *objectWriter) unnamedMembers(p progress) *grammar.Rule {
	if o.shape.closed(o.solver) {
		return nil
	}
	regions := o.partition(p.pending)
	var anyMember *grammar.Rule
	for _, r := range regions {
		anyMember = choice(anyMember, r.member)
	}
	var from func(count int, pending uint) *grammar.Rule
	from = func(count int, pending uint) (rule *grammar.Rule) {
		first := pending & -pending
		for _, r := range regions {
			if o.spend(1); r.meets&first == first && count < o.size.most {
				if left := pending &^ r.meets; left != 0 {
					rule = choice(rule, sequence(r.member, o.separator, from(count+1, left)))
				} else {
					rule = choice(rule, sequence(r.member, o.lastMembers(anyMember, count+1)))
				}
			}
		}
		return rule
	}
	if p.pending == 0 && anyMember != nil {
		return sequence(anyMember, o.lastMembers(anyMember, p.count+1))
	}
	return from(p.count, p.pending)
}

// lastMembers cannot count towards the least size, since their keys may repeat earlier ones.
func (o *objectWriter) lastMembers(member *grammar.Rule, count int) *grammar.Rule {
	if count < o.size.least {
		o.tooFew = true
		return nil
	}
	return sequence(repeat(sequence(o.separator, member), o.size.after(count)), o.close)
}

// region is the unnamed keys to which the same constraints apply. So a key that repeats is valid with either value.
type region struct {
	keyed
	meets  uint
	member *grammar.Rule
}

func (o *objectWriter) partition(pending uint) []region {
	if regions, known := o.regions[pending]; known {
		return regions
	}
	regions := []region{{keyed: keyed{o.always, o.always}}}
	for _, rule := range o.shape.others {
		regions = o.divide(regions, rule, 0)
	}
	for i, rule := range o.shape.some {
		if bit := uint(1) << i; pending&bit != 0 {
			regions = o.divide(regions, rule, bit)
		}
	}
	for i, r := range regions {
		regions[i].member = o.syntax.unnamed(r.keyed, o.names)
	}
	if o.regions == nil {
		o.regions = map[uint][]region{}
	}
	o.regions[pending] = slices.DeleteFunc(regions, func(r region) bool { return r.member == nil })
	return o.regions[pending]
}

func (o *objectWriter) divide(regions []region, rule keyed, meets uint) (divided []region) {
	for _, r := range regions {
		inside, outside := r, r
		inside.keyed, inside.meets = keyed{o.both(r.keys, rule.keys), o.both(r.value, rule.value)}, r.meets|meets
		outside.keys = o.both(r.keys, o.not(rule.keys))
		// A search is dear, but without it each pattern would double the regions.
		if !o.kinds(inside.keys).has(kindString) || len(regions) > 2 && o.hasNoKey(inside.keys) {
			divided = append(divided, r)
			continue
		}
		if inside.value != o.never {
			divided = append(divided, inside)
		}
		if o.kinds(outside.keys).has(kindString) {
			divided = append(divided, outside)
		}
	}
	return divided
}

// hasNoKey errs only towards false.
func (o *objectWriter) hasNoKey(keys *formula) bool {
	return !slices.ContainsFunc(o.solve(keys.target())[kindString], func(s shape) bool {
		t := s.(*textShape)
		return t.only != nil || !isEmpty(&o.budget, o.textBody(t, raw, true))
	})
}
