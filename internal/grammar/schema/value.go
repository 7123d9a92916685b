package schema

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

type kind uint8

const (
	kindObject kind = iota
	kindArray
	kindString
	kindNumber
	kindTrue
	kindFalse
	kindNull
	kindCount
)

type kindSet uint8

const allKinds kindSet = 1<<kindCount - 1

func (k kind) set() kindSet       { return 1 << k }
func (s kindSet) has(k kind) bool { return s&k.set() != 0 }

// value is a part of the schema's JSON. Unlike a map, it keeps the order of keys and knows its place.
type value struct {
	kind     kind
	text     string // of a string or a number
	children []*value
	byKey    map[string]*value
	parent   *value
	key      string // in its parent; an item's is its index
}

func (v *value) get(key string) *value { return v.byKey[key] }

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

func (v *value) pointer() string {
	if v == nil || v.parent == nil {
		return "#"
	}
	return v.parent.pointer() + "/" + pointerEscapes.Replace(v.key)
}

func (v *value) expect(k kind, what string) *value {
	if v.kind != k {
		refuse(v, "must be %s", what)
	}
	return v
}

func (v *value) string() string    { return v.expect(kindString, "a string").text }
func (v *value) items() []*value   { return v.expect(kindArray, "an array").children }
func (v *value) members() []*value { return v.expect(kindObject, "an object").children }
func (v *value) isBoolean() bool   { return v.kind == kindTrue || v.kind == kindFalse }

func decode(text []byte) *value {
	if len(text) > maxBytes {
		refuse(nil, "the schema has %d bytes, and the limit is %d; leave out descriptions and unused definitions",
			len(text), maxBytes)
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		refuse(nil, "the schema is not JSON: %w", err)
	}
	// The decoder would put U+FFFD in their place, and so change a key or a constant.
	if !utf8.Valid(text) || hasLoneSurrogate(text) {
		refuse(nil, "the schema is not Unicode; save it as UTF-8, and escape surrogates only in pairs")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	root := &value{}
	root.fill(decoder, 0)
	return root
}

var escape = regexp.MustCompile(`\\(?i:ud[89ab]..\\ud[c-f]..|(ud[89a-f])|.)`)

func hasLoneSurrogate(text []byte) bool {
	for _, match := range escape.FindAllSubmatchIndex(text, -1) {
		if match[2] >= 0 {
			return true
		}
	}
	return false
}

// fill reads JSON that is known to be well formed.
func (v *value) fill(decoder *json.Decoder, depth int) {
	token, _ := decoder.Token()
	switch token := token.(type) {
	case nil:
		v.kind = kindNull
	case bool:
		if v.kind = kindFalse; token {
			v.kind = kindTrue
		}
	case json.Number:
		v.kind, v.text = kindNumber, string(token)
	case string:
		v.kind, v.text = kindString, token
	case json.Delim:
		if depth == maxNesting {
			refuse(v, "the schema nests over %d deep; move parts of it to $defs", maxNesting)
		}
		if v.kind = kindArray; token == '{' {
			v.kind, v.byKey = kindObject, map[string]*value{}
		}
		for decoder.More() {
			v.nextChild(decoder).fill(decoder, depth+1)
		}
		_, _ = decoder.Token()
	}
}

func (v *value) nextChild(decoder *json.Decoder) *value {
	child := &value{parent: v}
	if v.kind == kindArray {
		child.key = strconv.Itoa(len(v.children))
	} else {
		key, _ := decoder.Token()
		child.key, _ = key.(string)
		if earlier := v.byKey[child.key]; earlier != nil { // the last one holds, as in other readers of JSON
			*earlier = *child
			return earlier
		}
		v.byKey[child.key] = child
	}
	v.children = append(v.children, child)
	return child
}
