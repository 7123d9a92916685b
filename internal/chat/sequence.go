package chat

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

// elements returns what a loop over v visits. The caller must not change it.
func elements(v jinja.Value) []jinja.Value {
	switch {
	case v.IsList():
		return v.AsList().Items
	case v.IsString():
		return listOf(strings.Split(v.AsString(), "")).AsList().Items
	case v.IsDict():
		keys := make([]jinja.Value, v.AsDict().Len())
		for i, text := range v.AsDict().Keys {
			keys[i] = keyOf(v.AsDict(), text)
		}
		return keys
	}
	return nil
}

// pluck returns what lies at a path in each element.
func pluck(from, path jinja.Value) []jinja.Value {
	found := slices.Clone(elements(from))
	for i, v := range found {
		found[i] = follow(v, path)
	}
	return found
}

func toList(c call) (jinja.Value, error) {
	if c.subject().IsList() {
		return c.subject(), nil
	}
	return jinja.NewList(elements(c.subject())), nil
}

func length(c call) (jinja.Value, error) {
	if v := c.subject(); v.IsString() {
		return jinja.NewInt(int64(utf8.RuneCountInString(v.AsString()))), nil
	}
	return jinja.NewInt(int64(len(elements(c.subject())))), nil
}

// element serves first, at 0, and last, at -1.
func element(index int) function {
	return func(c call) (jinja.Value, error) {
		if all := elements(c.subject()); len(all) > 0 {
			return all[(index+len(all))%len(all)], nil
		}
		return jinja.Undefined(), nil
	}
}

func join(c call) (jinja.Value, error) {
	texts, err := strs(append(pluck(c.subject(), c.arg(2, "attribute")), c.argOr(1, "d", jinja.Undefined())))
	if err != nil {
		return jinja.Value{}, err
	}
	separator := len(texts) - 1
	return jinja.NewString(strings.Join(texts[:separator], texts[separator])), nil
}

func mapFilter(c call) (jinja.Value, error) {
	if len(c.args) == 1 {
		found := pluck(c.subject(), c.kwargs["attribute"])
		for i, v := range found {
			if otherwise := c.arg(1, "default"); v.IsUndefined() && !otherwise.IsNone() {
				found[i] = otherwise
			}
		}
		return jinja.NewList(found), nil
	}
	name, _ := str(c.args[1]) // What has no text is no filter either.
	filter, ok := filters[name]
	if !ok {
		return jinja.Value{}, fmt.Errorf("the filter %.40s is not supported here", name)
	}
	results := slices.Clone(elements(c.subject()))
	for i, v := range results {
		var err error
		if results[i], err = filter(call{append([]jinja.Value{v}, c.from(2)...), c.kwargs}); err != nil {
			return jinja.Value{}, err
		}
	}
	return jinja.NewList(results), nil
}

// choose keeps the elements for which a test gives want. paths is 1 if an attribute's path comes before the test.
func choose(want bool, paths int) function {
	return func(c call) (jinja.Value, error) {
		var kept []jinja.Value
		path := call{args: c.args[:min(1+paths, len(c.args))]}.arg(1, "")
		for _, v := range elements(c.subject()) {
			passed, err := passes(follow(v, path), c.from(1+paths))
			if err != nil {
				return jinja.Value{}, err
			}
			if passed == want {
				kept = append(kept, v)
			}
		}
		return jinja.NewList(kept), nil
	}
}

type keyed struct{ key, value jinja.Value }

// byKey pairs the elements with what they are compared by. The arguments case_sensitive and attribute start at first.
func byKey(c call, first int) []keyed {
	exact, path := c.arg(first, "case_sensitive").IsTruthy(), c.arg(first+1, "attribute")
	paths := []jinja.Value{path}
	if path.IsString() {
		paths = elements(listOf(strings.Split(path.AsString(), ",")))
	}
	var all []keyed
	for _, v := range elements(c.subject()) {
		key := make([]jinja.Value, len(paths))
		for i, path := range paths {
			if key[i] = follow(v, path); key[i].IsString() && !exact {
				key[i] = jinja.NewString(lower(key[i].AsString()))
			}
		}
		all = append(all, keyed{jinja.NewList(key), v})
	}
	return all
}

func sortFilter(c call) (jinja.Value, error) {
	all, sign := byKey(c, 2), 1
	if c.arg(1, "reverse").IsTruthy() {
		sign = -1
	}
	slices.SortStableFunc(all, func(a, b keyed) int { return sign * compare(a.key, b.key) })
	sorted := make([]jinja.Value, len(all))
	for i, k := range all {
		sorted[i] = k.value
	}
	return jinja.NewList(sorted), nil
}

func unique(c call) (jinja.Value, error) {
	var kept []jinja.Value
	seen := map[string]bool{}
	for _, k := range byKey(c, 1) {
		text, err := str(k.key)
		if err != nil {
			return jinja.Value{}, err
		}
		if !seen[text] {
			seen[text], kept = true, append(kept, k.value)
		}
	}
	return jinja.NewList(kept), nil
}

// extreme serves min, with the sign -1, and max.
func extreme(sign int) function {
	return func(c call) (jinja.Value, error) {
		all := byKey(c, 1)
		if len(all) == 0 {
			return jinja.Undefined(), nil
		}
		return slices.MaxFunc(all, func(a, b keyed) int { return sign * compare(a.key, b.key) }).value, nil
	}
}

func sum(c call) (jinja.Value, error) {
	total := c.argOr(2, "start", jinja.NewInt(0))
	for _, v := range pluck(c.subject(), c.arg(1, "attribute")) {
		switch {
		case !isNumber(total) || !isNumber(v):
			return total, errNotNumber
		case total.IsFloat() || v.IsFloat():
			total = jinja.NewFloat(number(total) + number(v))
		default:
			total = jinja.NewInt(integer(total) + integer(v))
		}
	}
	return total, nil
}
