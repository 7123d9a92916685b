package chat

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// The engine has one kind of mapping, with keys of text. What else there is to know about one is kept in its Data but
// not among its Keys, under names that begin with a byte that no text has.
const (
	hidden        = "\xff"
	namespaceMark = hidden + "namespace"
	originalKey   = hidden + "key " // followed by the text of a key that is no string
)

// mappingMethods are found by a.items even where a has such a key, as an array's schema has, and by a["items"] where
// it has none.
var mappingMethods = []string{"items", "keys", "values", "get", "copy"}

var errNotMapping = errors.New("expected a mapping")

func isMapping(v jinja.Value) bool { return v.IsDict() && !v.AsDict().Has(namespaceMark) }

func keyOf(mapping *jinja.Dict, text string) jinja.Value {
	if len(mapping.Data) > len(mapping.Keys) {
		if key, ok := mapping.Get(originalKey + text); ok {
			return key
		}
	}
	return jinja.NewString(text)
}

func lookUp(mapping, key jinja.Value) (jinja.Value, bool) {
	if !mapping.IsDict() || key.IsUndefined() || key.IsList() || key.IsDict() {
		return jinja.Undefined(), false
	}
	text, _ := str(key) // Only what is nested can fail.
	if value, ok := mapping.AsDict().Get(text); ok && equal(key, keyOf(mapping.AsDict(), text)) {
		return value, true
	}
	return jinja.Undefined(), false
}

// makeDict joins mappings and lists of pairs.
func makeDict(c call) (jinja.Value, error) {
	dict := jinja.NewDict()
	for _, source := range c.args {
		if source.IsDict() {
			source = jinja.NewList(pairs(source))
		}
		for _, element := range elements(source) {
			pair := elements(element)
			if len(pair) != 2 {
				return dict, errors.New("expected a mapping or pairs")
			}
			text, err := str(pair[0])
			if err != nil {
				return dict, err
			}
			if dict.AsDict().Set(text, pair[1]); !pair[0].IsString() {
				dict.AsDict().Data[originalKey+text] = pair[0]
			}
		}
	}
	return dict, nil
}

func makeNamespace(c call) (jinja.Value, error) {
	namespace, err := makeDict(c)
	namespace.AsDict().Data[namespaceMark] = jinja.None()
	return namespace, err
}

// attribute is a.name for one of mappingMethods.
func attribute(c call) (jinja.Value, error) {
	owner, name := c.args[0], c.args[1]
	if !isMapping(owner) {
		value, _ := lookUp(owner, name)
		return value, nil
	}
	return callable("", func(bound call) (jinja.Value, error) {
		method := map[string]function{"items": items, "keys": toList, "values": values, "get": get, "copy": makeDict}
		return method[name.AsString()](call{args: slices.Insert(bound.args, 0, owner)})
	}), nil
}

// item is a[name] for one of mappingMethods.
func item(c call) (jinja.Value, error) {
	if value, ok := lookUp(c.args[0], c.args[1]); ok {
		return value, nil
	}
	return attribute(c)
}

// follow goes along a path such as "function.name" or 0. None is the empty path.
func follow(v, path jinja.Value) jinja.Value {
	steps := []jinja.Value{path}
	if path.IsNone() {
		return v
	} else if path.IsString() {
		steps = listOf(strings.Split(path.AsString(), ".")).AsList().Items
	}
	for _, step := range steps {
		index, _ := parseNumber(step)
		if v.IsList() && index.IsInt() && uint64(index.AsInt()) < uint64(v.AsList().Len()) {
			v = v.AsList().Get(int(index.AsInt()))
		} else {
			v, _ = lookUp(v, step)
		}
	}
	return v
}

func pairs(mapping jinja.Value) []jinja.Value {
	dict := mapping.AsDict()
	all := make([]jinja.Value, dict.Len())
	for i, key := range dict.Keys {
		all[i] = jinja.NewList([]jinja.Value{keyOf(dict, key), dict.Data[key]})
	}
	return all
}

func items(c call) (jinja.Value, error) {
	switch v := c.subject(); {
	case v.IsUndefined():
		return jinja.NewList(nil), nil
	case v.IsDict():
		return jinja.NewList(pairs(v)), nil
	}
	return jinja.Value{}, errNotMapping
}

func values(c call) (jinja.Value, error) {
	all, err := items(c)
	if err != nil {
		return all, err
	}
	return jinja.NewList(pluck(all, jinja.NewInt(1))), nil
}

func get(c call) (jinja.Value, error) {
	if !c.subject().IsDict() {
		return jinja.Value{}, errNotMapping
	}
	if value, ok := lookUp(c.subject(), c.arg(1, "")); ok {
		return value, nil
	}
	return c.arg(2, ""), nil
}

func dictSort(c call) (jinja.Value, error) {
	all, err := items(c)
	by := jinja.NewInt(0)
	if equal(c.arg(2, "by"), jinja.NewString("value")) {
		by = jinja.NewInt(1)
	}
	sorted, failure := sortFilter(call{args: []jinja.Value{all, c.arg(3, "reverse"), c.arg(1, "case_sensitive"), by}})
	return sorted, cmp.Or(err, failure)
}
