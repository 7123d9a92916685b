package schema

func (r *reader) objectKeyword(v *value) shape {
	object := objectShape{size: anySize}
	switch v.key {
	case "properties":
		for _, p := range v.members() {
			object.members = append(object.members, member{name: p.key, value: r.schema(p), declared: true})
		}
	case "required":
		return r.requiring(v)
	case "patternProperties":
		for _, p := range v.members() {
			object.others = append(object.others, keyed{where(r.matching(p.key, p)), r.schema(p)})
		}
	case "additionalProperties":
		return r.remainingMembers([]*value{v.parent}, r.schema(v))
	case "unevaluatedProperties":
		return r.remainingMembers(r.evaluators(v, "additionalProperties"), r.schema(v))
	case "propertyNames":
		object.others = []keyed{{r.not(r.schema(v)), r.never}}
	case "minProperties", "maxProperties":
		object.size, object.sizeFrom = v.size(), v
	default:
		return nil
	}
	return new(object)
}

func (r *reader) requiring(names *value) *objectShape {
	var texts []string
	for _, name := range names.expect(kindArray, "an array of the names of properties").children {
		texts = append(texts, name.string())
	}
	object := &objectShape{size: anySize}
	for _, name := range newSet(texts).list {
		object.members = append(object.members, member{name: name, value: r.always, required: true})
	}
	return object
}

// remainingMembers constrains the members that none of the schemas has a property or a pattern for.
func (r *reader) remainingMembers(schemas []*value, rest *formula) shape {
	if rest == r.always || schemas == nil {
		return nil
	}
	var names []string
	keys := r.always
	for _, schema := range schemas {
		if properties := schema.get("properties"); properties != nil {
			r.spend(len(properties.members()))
			for _, p := range properties.members() {
				names = append(names, p.key)
			}
		}
		if patterns := schema.get("patternProperties"); patterns != nil {
			for _, p := range patterns.members() {
				keys = r.both(keys, r.not(where(r.matching(p.key, p))))
			}
		}
	}
	object := &objectShape{size: anySize, others: []keyed{{keys, rest}}}
	for _, name := range newSet(names).list {
		object.members = append(object.members, member{name: name, value: r.always})
	}
	return object
}

func (r *reader) dependencies(v *value) *formula {
	var parts []*formula
	for _, d := range v.members() {
		key := member{name: d.key, value: r.always, required: true}
		present := exactly(&objectShape{size: anySize, members: []member{key}})
		if d.kind == kindArray {
			parts = append(parts, r.conditional(present, where(r.requiring(d)), r.always))
		} else {
			parts = append(parts, r.conditional(present, r.schema(d), r.always))
		}
	}
	return &formula{op: opAll, parts: parts, at: v}
}

func (r *reader) arrayKeyword(v *value) shape {
	array := arrayShape{size: anySize}
	switch v.key {
	case "prefixItems":
		array.prefix = r.schemas(v)
	case "items":
		if v.kind == kindArray {
			array.prefix = r.schemas(v)
		} else {
			return r.remainingItems(tupleLength(r.sibling(v, "prefixItems")), v)
		}
	case "additionalItems":
		if items := v.parent.get("items"); items != nil && items.kind == kindArray {
			return r.remainingItems(tupleLength(items), v)
		}
		return nil
	case "unevaluatedItems":
		return r.unevaluatedItems(v)
	case "minItems", "maxItems":
		array.size = v.size()
	case "uniqueItems":
		if v.kind == kindFalse {
			return nil
		}
		array.unique = v.expect(kindTrue, "true or false")
	case "contains":
		array.tallies = []tally{{match: r.schema(v), count: r.containsCount(v)}}
	default:
		return nil
	}
	return new(array)
}

func tupleLength(v *value) int {
	if v == nil || v.kind != kindArray {
		return 0
	}
	return len(v.children)
}

func (r *reader) remainingItems(after int, v *value) shape {
	array := &arrayShape{size: anySize, rest: r.schema(v)}
	r.spend(after)
	for range after {
		array.prefix = append(array.prefix, r.always)
	}
	return array
}

func (r *reader) containsCount(contains *value) span {
	count := span{1, unlimited}
	if least := contains.parent.get("minContains"); least != nil {
		if count = least.size(); r.draft.lacks(least.key) {
			count.least = max(count.least, 1)
		}
	}
	if most := contains.parent.get("maxContains"); most != nil {
		count.most, r.tested = most.size().most, append(r.tested, contains)
	}
	return count
}
