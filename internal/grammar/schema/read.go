package schema

import "slices"

// reader turns the subschemas that the root reaches into formulas.
type reader struct {
	*solver
	root     *value
	draft    draft
	refs     *references
	formulas map[*value]*formula
	unread   []*formula
	patterns map[string]*pattern
	uses     map[*value][]*value // the subschemas of each
	current  *value
	tested   []*value          // subschemas that a value may have to miss
	foreign  map[*value]*value // for a subschema, a keyword of it that its draft lacks
}

func read(schema []byte) (*solver, *formula) {
	root := decode(schema)
	r := &reader{
		solver: newSolver(), root: root, draft: draftOf(root), formulas: map[*value]*formula{},
		patterns: map[string]*pattern{}, uses: map[*value][]*value{}, foreign: map[*value]*value{},
	}
	f := r.schema(root)
	for i := 0; i < len(r.unread); i++ {
		r.current = r.unread[i].at
		r.unread[i].parts = r.keywords(r.current)
	}
	r.checkForeign()
	r.at = root
	return r.solver, f
}

// schema returns a formula that is filled in later, so that references may go anywhere.
func (r *reader) schema(v *value) *formula {
	switch {
	case v.kind == kindFalse:
		return r.never
	case v.kind == kindTrue || len(v.expect(kindObject, "a schema: an object, true or false").children) == 0:
		return r.always
	}
	r.uses[r.current] = append(r.uses[r.current], v)
	f := r.formulas[v]
	if f == nil {
		f = &formula{op: opAll, at: v}
		r.formulas[v], r.unread = f, append(r.unread, f)
	}
	return f
}

func (r *reader) schemas(v *value) (all []*formula) {
	for _, item := range v.items() {
		all = append(all, r.schema(item))
	}
	return all
}

// keywords puts what can only narrow before what can branch, which then has less to branch on.
func (r *reader) keywords(schema *value) []*formula {
	r.at = schema
	if schema.get("$schema") != nil && schema.get(r.draft.idKeyword()) != nil && draftOf(schema) != r.draft {
		refuse(schema.get("$schema"), "differs from the draft of the whole schema; use one draft throughout")
	}
	if ref := schema.get("$ref"); ref != nil && r.draft.refStandsAlone() {
		return []*formula{r.schema(r.resolve(ref))}
	}
	var first, merged, branching []*formula
	for _, v := range schema.children {
		r.spend(1)
		if r.draft.lacks(v.key) {
			r.foreign[schema] = v
		}
		if f := r.general(v); f != nil {
			first = append(first, f)
		} else if f := r.merging(v); f != nil {
			merged = append(merged, f)
		} else if f := r.branching(v); f != nil {
			branching = append(branching, f)
		}
	}
	return slices.Concat(first, merged, branching)
}

func (r *reader) general(v *value) *formula {
	switch v.key {
	case "type":
		return readType(v)
	case "const":
		return r.constants(v)
	case "enum":
		return r.constants(v.items()...)
	case "$dynamicRef", "$recursiveRef":
		refuse(v, "cannot be enforced; use $ref")
	}
	return nil
}

func (r *reader) merging(v *value) *formula {
	switch v.key {
	case "$ref":
		return r.schema(r.resolve(v))
	case "allOf":
		return allOf(r.schemas(v)...)
	}
	for _, read := range [...]func(*value) shape{r.objectKeyword, r.arrayKeyword, r.textKeyword, numberKeyword} {
		if s := read(v); s != nil {
			return where(s)
		}
	}
	return nil
}

func (r *reader) branching(v *value) *formula {
	switch v.key {
	case "anyOf":
		return anyOf(r.schemas(v)...)
	case "oneOf":
		r.tested = append(r.tested, v.children...)
		return &formula{op: opOne, parts: r.schemas(v), at: v}
	case "not":
		r.tested = append(r.tested, v)
		return r.not(r.schema(v))
	case "if":
		if then, otherwise := v.parent.get("then"), v.parent.get("else"); then != nil || otherwise != nil {
			r.tested = append(r.tested, v)
			return r.conditional(r.schema(v), r.optional(then), r.optional(otherwise))
		}
	case "dependencies", "dependentRequired", "dependentSchemas":
		return r.dependencies(v)
	}
	return nil
}

func (r *reader) conditional(test, then, otherwise *formula) *formula {
	return anyOf(allOf(r.not(test), otherwise), allOf(test, then))
}

func (r *reader) optional(v *value) *formula {
	if v == nil {
		return r.always
	}
	return r.schema(v)
}

// sibling returns a keyword that changes the meaning of v.
func (r *reader) sibling(v *value, keyword string) *value {
	if r.draft.lacks(keyword) {
		return nil
	}
	return v.parent.get(keyword)
}

func (r *reader) resolve(ref *value) *value {
	if r.refs == nil {
		r.refs = newReferences(r.root, r.draft)
	}
	return r.refs.resolve(ref)
}

// checkForeign guards the enforcing of keywords from other drafts than the declared one. Their author means them and
// a validator ignores them. Enforcing them satisfies both, unless a value has to miss the subschema that has them.
func (r *reader) checkForeign() {
	seen := map[*value]bool{}
	for i := 0; i < len(r.tested) && len(r.foreign) > 0; i++ {
		schema := r.tested[i]
		if keyword := r.foreign[schema]; keyword != nil {
			refuse(keyword, "is no keyword in the draft that $schema names; name a draft that has it, or none")
		}
		if !seen[schema] {
			seen[schema], r.tested = true, append(r.tested, r.uses[schema]...)
		}
	}
}
