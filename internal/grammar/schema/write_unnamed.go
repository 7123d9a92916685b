package schema

import (
	"slices"

	"hunch/internal/grammar"
)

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
	within []*formula // the sets of keys that it is a part of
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
		apart := func(keys *formula) bool { return o.hasNoKey(o.both(keys, rule.keys)) }
		if !o.kinds(inside.keys).has(kindString) || len(regions) > 2 && slices.ContainsFunc(r.within, apart) {
			divided = append(divided, r)
			continue
		}
		if inside.value != o.never {
			inside.within = append(slices.Clip(r.within), rule.keys)
			divided = append(divided, inside)
		}
		if o.kinds(outside.keys).has(kindString) {
			divided = append(divided, outside)
		}
	}
	if len(divided) > maxRegions {
		refuse(o.at, "the patterns of keys overlap in over %d ways; anchor them with ^ and $", maxRegions)
	}
	return divided
}

// hasNoKey errs only towards false.
func (o *objectWriter) hasNoKey(keys *formula) bool {
	return !slices.ContainsFunc(o.solve(keys.target())[kindString], func(s shape) bool {
		t := s.(*textShape)
		return t.only != nil || !o.isEmpty(o.textBody(t, raw, true))
	})
}
