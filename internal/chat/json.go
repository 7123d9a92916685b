package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

// maxDepth bounds the nesting of values and of macro calls. Go cannot recover from a stack overflow.
const maxDepth = 200

var errTooDeep = fmt.Errorf("nested more than %d deep", maxDepth)

// parseJSON keeps the order of keys and tells 1 from 1.0, as Python does. No data is None.
func parseJSON(data []byte) (jinja.Value, error) {
	if len(data) == 0 {
		return jinja.None(), nil
	}
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return jinja.Value{}, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return parseValue(decoder, 0)
}

func parseValue(decoder *json.Decoder, depth int) (jinja.Value, error) {
	if depth > maxDepth {
		return jinja.Value{}, errTooDeep
	}
	token, err := decoder.Token()
	if number, ok := token.(json.Number); ok {
		return numberValue(number), nil
	}
	if _, ok := token.(json.Delim); !ok {
		return jinja.FromGoValue(token), err
	}
	var items []jinja.Value
	for decoder.More() {
		item, err := parseValue(decoder, depth+1)
		if err != nil {
			return item, err
		}
		items = append(items, item)
	}
	if _, err := decoder.Token(); err != nil || token == json.Delim('[') {
		return jinja.NewList(items), err
	}
	object := jinja.NewDict()
	for member := range slices.Chunk(items, 2) {
		object.AsDict().Set(member[0].AsString(), member[1])
	}
	return object, nil
}

func numberValue(number json.Number) jinja.Value {
	if strings.ContainsAny(string(number), ".eE") {
		f, _ := number.Float64() // Out of range is infinite, in Python too.
		return jinja.NewFloat(f)
	}
	if n, err := number.Int64(); err == nil {
		return jinja.NewInt(n)
	}
	return hugeInteger(string(number))
}

// notation writes values as Python's json.dumps or repr does.
type notation struct {
	scalar          func(jinja.Value) (string, error)
	itemSep, keySep string
	indent          *string // nil keeps to one line
	sortKeys        bool
	// indented counts the bytes of indentation so far, which alone can be out of proportion to the value.
	indented int
}

func (n *notation) format(value jinja.Value) (string, error) {
	var out strings.Builder
	err := n.write(&out, value, 0)
	return out.String(), err
}

func (n *notation) write(out *strings.Builder, value jinja.Value, depth int) error {
	var keys []string
	var items []jinja.Value
	brackets := "[]"
	switch {
	case depth > maxDepth:
		return errTooDeep
	case n.indented > spareText:
		return errTooLong
	case value.IsList():
		items = value.AsList().Items
	case value.IsDict():
		brackets, keys = "{}", value.AsDict().Keys
		if n.sortKeys {
			keys = slices.Sorted(slices.Values(keys))
		}
		for _, key := range keys {
			items = append(items, value.AsDict().Data[key])
		}
	default:
		text, err := n.scalar(value)
		out.WriteString(text)
		return err
	}
	out.WriteByte(brackets[0])
	for i, item := range items {
		if i > 0 {
			out.WriteString(n.itemSep)
		}
		n.newLine(out, depth+1)
		if keys != nil {
			key, _ := n.scalar(jinja.NewString(keys[i])) // A string always has a notation.
			out.WriteString(key + n.keySep)
		}
		if err := n.write(out, item, depth+1); err != nil {
			return err
		}
	}
	if len(items) > 0 {
		n.newLine(out, depth)
	}
	out.WriteByte(brackets[1])
	return nil
}

func (n *notation) newLine(out *strings.Builder, depth int) {
	if n.indent != nil {
		out.WriteString("\n" + strings.Repeat(*n.indent, depth))
		n.indented += len(*n.indent) * depth
	}
}

// toJSON is the filter tojson(ensure_ascii=False, indent=None, separators=None, sort_keys=False). The engine's own
// sorts keys and escapes HTML when it indents.
func toJSON(c call) (jinja.Value, error) {
	ascii := c.arg(1, "ensure_ascii").IsTruthy()
	n := notation{itemSep: ", ", keySep: ": ", sortKeys: c.arg(4, "sort_keys").IsTruthy()}
	n.scalar = func(value jinja.Value) (string, error) { return jsonScalar(value, ascii) }
	switch indent := c.arg(2, "indent"); {
	case indent.IsInt():
		n.indent, n.itemSep = new(strings.Repeat(" ", max(int(indent.AsInt()), 0))), ","
	case indent.IsString():
		n.indent, n.itemSep = new(indent.AsString()), ","
	}
	if separators := c.arg(3, "separators"); !separators.IsNone() {
		pair, ok := stringsOf(separators)
		if !ok || len(pair) != 2 {
			return jinja.Value{}, errors.New("separators must be two strings")
		}
		n.itemSep, n.keySep = pair[0], pair[1]
	}
	text, err := n.format(c.subject())
	return jinja.NewString(text), err
}

func jsonScalar(value jinja.Value, ascii bool) (string, error) {
	switch {
	case value.IsUndefined():
		return "", errors.New("the value is undefined")
	case value.IsNone():
		return "null", nil
	case value.IsBool():
		return strconv.FormatBool(value.AsBool()), nil
	case value.IsString():
		return jsonString(value.AsString(), ascii), nil
	case value.IsCallable() && !isHuge(value):
		return "", errors.New("the value is a function")
	case value.IsFloat() && math.IsInf(value.AsFloat(), 0):
		return strings.Replace(floatRepr(value.AsFloat()), "inf", "Infinity", 1), nil
	}
	return scalarRepr(value)
}

func jsonString(s string, ascii bool) string {
	out := []byte{'"'}
	for _, r := range s {
		if i := strings.IndexRune("\"\\\b\f\n\r\t", r); i >= 0 {
			out = append(out, '\\', `"\bfnrt`[i])
		} else if r < ' ' || ascii && r > '~' {
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
		} else {
			out = append(out, string(r)...)
		}
	}
	return string(append(out, '"'))
}
