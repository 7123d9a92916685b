package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// object is a JSON object of a request. Reading a field removes it, so whatever is left at the end is what the server
// would otherwise ignore. A null field is absent.
type object struct {
	path   string // what precedes a field's name in a message, such as "messages[2]."
	fields map[string]json.RawMessage
	err    *error // the first fault in the whole request, shared with nested objects
}

func parseObject(body []byte) (object, error) {
	o := object{err: new(error)}
	err := json.Unmarshal(body, &o.fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return o, badRequest("", "the body is not valid JSON: %v, at byte %d", syntax, syntax.Offset)
	}
	if err != nil || o.fields == nil {
		return o, badRequest("", "the body must be a JSON object")
	}
	return o, nil
}

// nested reads data, the value at name, as an object.
func (o object) nested(name string, data json.RawMessage) object {
	child := object{path: o.path + name + ".", err: o.err}
	if json.Unmarshal(data, &child.fields) != nil || child.fields == nil {
		o.refuse(name, "must be an object")
	}
	return child
}

// refuse records a fault in a field. The message is the field's name followed by the format.
func (o object) refuse(name, format string, args ...any) {
	if *o.err == nil {
		*o.err = badRequest(o.path+name, "%s "+format, append([]any{o.path + name}, args...)...)
	}
}

func (o object) has(name string) bool {
	data, given := o.fields[name]
	return given && string(data) != "null"
}

// take removes a field, and returns nil if it is absent.
func (o object) take(name string) json.RawMessage {
	data := o.fields[name]
	delete(o.fields, name)
	if string(data) == "null" {
		return nil
	}
	return data
}

// optional takes a field of type T, and returns nil if it is absent or at fault.
func optional[T any](o object, name string) *T {
	data := o.take(name)
	if data == nil {
		return nil
	}
	value := new(T)
	if json.Unmarshal(data, value) != nil {
		o.refuse(name, "must be %s", describe(*value))
		return nil
	}
	return value
}

// field takes a field that has a default.
func field[T any](o object, name string, absent T) T {
	if value := optional[T](o, name); value != nil {
		return *value
	}
	return absent
}

func required[T any](o object, name string) (absent T) {
	if !o.has(name) {
		o.refuse(name, "is missing")
	}
	return field(o, name, absent)
}

func describe(value any) string {
	switch value.(type) {
	case bool:
		return "true or false"
	case int, int64:
		return "an integer that fits 64 signed bits"
	case float64:
		return "a finite number"
	case string:
		return "a string"
	case stringList:
		return "a string or a list of strings"
	case tokenList:
		return "a list of token ids"
	case map[int32]float64:
		return "an object from token ids to numbers"
	case []json.RawMessage:
		return "a list"
	default:
		return "an object"
	}
}

// stringList also takes a lone string.
type stringList []string

func (l *stringList) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*l = make(stringList, 1)
		return json.Unmarshal(data, &(*l)[0])
	}
	return json.Unmarshal(data, (*[]string)(l))
}

// tokenList refuses null elements, which encoding/json would read as token 0.
type tokenList []int32

func (l *tokenList) UnmarshalJSON(data []byte) error {
	if bytes.Contains(data, []byte("null")) {
		return errors.New("null is not a token id")
	}
	return json.Unmarshal(data, (*[]int32)(l))
}

// finish ends the reading of a request, and returns its first fault.
func (o object) finish(tolerated unreadFields) error {
	o.refuseRest(tolerated)
	return *o.err
}

// refuseRest refuses the first unread field that might change the answer.
func (o object) refuseRest(tolerated unreadFields) {
	for _, name := range slices.Sorted(maps.Keys(o.fields)) {
		data := o.take(name)
		neutral, known := tolerated[name]
		switch {
		case data == nil, known && neutral == nil:
		case !known:
			o.refuse(clip(name, 64), "is not supported: check its spelling, or leave it out")
		case !slices.ContainsFunc(neutral, func(value string) bool { return sameJSON(data, []byte(value)) }):
			o.refuse(name, "is supported only as %s: set it so, or leave it out", strings.Join(neutral, " or "))
		}
	}
}

func clip(text string, bytes int) string { return text[:min(len(text), bytes)] }

// sameJSON compares values, not spellings: 0 equals 0.0.
func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
