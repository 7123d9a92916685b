package schema

import (
	"net/url"
	"strconv"
	"strings"
)

// references finds what a $ref names. It never leaves the document.
type references struct {
	draft  draft
	named  map[string]*value // resources by address, and anchors by address#name; nil where two share a name
	scopes map[*value]*url.URL
}

const maxAddress = 2048

func newReferences(root *value, d draft) *references {
	base := &url.URL{Scheme: "schema", Host: "document", Path: "/"}
	r := &references{d, map[string]*value{base.String(): root}, map[*value]*url.URL{root: base}}
	r.index(root, base)
	return r
}

func (r *references) index(schema *value, base *url.URL) {
	if schema.kind == kindArray {
		for _, item := range schema.children {
			r.index(item, base)
		}
		return
	}
	base = r.identify(schema, base)
	for _, v := range schema.children {
		switch v.key {
		case "$anchor", "$dynamicAnchor":
			if !r.draft.refStandsAlone() {
				r.name(base.String()+"#"+v.string(), schema)
			}
		case "$defs", "definitions", "properties", "patternProperties", "dependencies", "dependentSchemas":
			for _, member := range v.children {
				r.index(member, base)
			}
		case "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems",
			"contains", "additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties":
			r.index(v, base)
		}
	}
}

// identify notes a subschema's $id, and returns the base of the references in it.
func (r *references) identify(schema *value, base *url.URL) *url.URL {
	id := schema.get(r.draft.idKeyword())
	if id == nil || id.kind != kindString || r.draft.refStandsAlone() && schema.get("$ref") != nil {
		return base
	}
	address, anchor := locate(base, id)
	if address.String() != base.String() {
		base, r.scopes[schema] = address, address
		r.name(base.String(), schema)
	}
	if anchor != "" {
		r.name(base.String()+"#"+anchor, schema)
	}
	return base
}

func (r *references) name(name string, schema *value) {
	if other, taken := r.named[name]; taken && other != schema {
		schema = nil
	}
	r.named[name] = schema
}

func locate(base *url.URL, reference *value) (address *url.URL, fragment string) {
	path, fragment, _ := strings.Cut(reference.string(), "#")
	fragment, err := url.PathUnescape(fragment)
	if address = base; err == nil && path != "" {
		address, err = base.Parse(path)
	}
	if err != nil {
		refuse(reference, "must be a URI reference: %w", err)
	}
	if len(address.String()) > maxAddress {
		refuse(reference, "makes an address of over %d bytes; shorten it", maxAddress)
	}
	return address, fragment
}

var pointerUnescapes = strings.NewReplacer("~1", "/", "~0", "~")

func (r *references) resolve(ref *value) *value {
	scope := ref.parent
	for r.scopes[scope] == nil {
		scope = scope.parent
	}
	address, fragment := locate(r.scopes[scope], ref)
	name, steps := address.String(), strings.Split(fragment, "/")
	if steps[0] != "" {
		name, steps = name+"#"+fragment, steps[:1]
	}
	target, known := r.named[name]
	if known && target == nil {
		refuse(ref, "%.200q names two subschemas; give each its own %s", ref.text, r.draft.idKeyword())
	}
	for _, step := range steps[1:] {
		if target != nil {
			target = target.child(pointerUnescapes.Replace(step))
		}
	}
	if target == nil {
		refuse(ref, "%.200q is not in this schema, and nothing is fetched; put it under $defs", ref.text)
	}
	return target
}

func (v *value) child(key string) *value {
	if i, err := strconv.Atoi(key); v.kind == kindArray && err == nil && 0 <= i && i < len(v.children) {
		return v.children[i]
	}
	return v.get(key)
}
