package schema

import "slices"

// evaluators returns the subschemas whose keywords an unevaluatedProperties or unevaluatedItems sees, or nil if one
// of them leaves it nothing, by having the keyword that takes the rest. They must not depend on the value.
func (r *reader) evaluators(v *value, takesRest string) []*value {
	if v.kind == kindTrue {
		return nil
	}
	always, sometimes := r.inPlace([]*value{v.parent})
	for _, schema := range always {
		rest := schema.get(takesRest)
		if rest != nil && rest.kind == kindArray {
			rest = schema.get("additionalItems")
		}
		if rest != nil || schema != v.parent && schema.get(v.key) != nil {
			return nil
		}
	}
	evaluating := []string{v.key, takesRest, "properties", "patternProperties"}
	if v.key == "unevaluatedItems" {
		evaluating = []string{v.key, takesRest, "prefixItems", "contains"}
	}
	for seen := map[*value]bool{}; len(sometimes) > 0; {
		var reached []*value
		reached, sometimes = r.inPlace(slices.DeleteFunc(sometimes, func(schema *value) bool { return seen[schema] }))
		for _, schema := range reached {
			seen[schema] = true
			if slices.ContainsFunc(evaluating, func(keyword string) bool { return schema.get(keyword) != nil }) {
				refuse(v, "cannot be enforced, because %s applies only to some values; use %s in each branch",
					schema.pointer(), takesRest)
			}
		}
	}
	return always
}

// inPlace returns the subschemas that apply to a value whenever these do, and those of theirs that may.
func (r *reader) inPlace(schemas []*value) (always, sometimes []*value) {
	seen := map[*value]bool{}
	for i := 0; i < len(schemas); i++ {
		if seen[schemas[i]] {
			continue
		}
		seen[schemas[i]], always = true, append(always, schemas[i])
		for _, v := range schemas[i].children {
			r.spend(1 + len(v.children))
			switch v.key {
			case "$ref":
				schemas = append(schemas, r.resolve(v))
			case "allOf":
				schemas = append(schemas, v.items()...)
			case "anyOf", "oneOf", "dependentSchemas", "dependencies":
				sometimes = append(sometimes, v.children...)
			case "if", "then", "else":
				sometimes = append(sometimes, v)
			}
		}
	}
	return always, sometimes
}

func (r *reader) unevaluatedItems(v *value) shape {
	schemas, evaluated := r.evaluators(v, "items"), 0
	if schemas == nil {
		return nil
	}
	for _, schema := range schemas {
		if schema.get("contains") != nil {
			refuse(v, "cannot be enforced beside contains; use items")
		}
		evaluated = max(evaluated, tupleLength(schema.get("items")))
		if !r.draft.lacks("prefixItems") {
			evaluated = max(evaluated, tupleLength(schema.get("prefixItems")))
		}
	}
	return r.remainingItems(evaluated, v)
}
