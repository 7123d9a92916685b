package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// MaxValues bounds the JSON values of a request. Two bytes of a body can be a value, which a chat template holds in
// hundreds. A conversation has far fewer values than tokens, so none that fits a context comes near the limit.
const MaxValues = 200_000

// Object is a JSON object of a request. Reading a field removes it, so whatever is left at the end is what the server
// would otherwise ignore. A null field is absent.
type Object struct {
	path   string // what precedes a field's name in a message, such as "messages[2]."
	fields map[string]Value
	*request
}

// request is what all the objects of one body share.
type request struct {
	err    error // the first fault
	values int
}

// Parse checks a body's syntax and its number of values, before anything is made of them. A bulk field counts as one
// value, and whoever reads it must bound it. The object and its values refer to the body.
func Parse(body []byte, bulk ...string) (Object, error) {
	if !json.Valid(body) {
		syntax, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(any)))
		if strings.Contains(syntax.Error(), "exceeded max depth") {
			return Object{}, BadRequest("", "the body's JSON is nested too deep, at byte %d: flatten it", syntax.Offset)
		}
		return Object{}, BadRequest("", "the body is not valid JSON: %v, at byte %d", syntax, syntax.Offset)
	}
	whole := Value(bytes.TrimSpace(body))
	if !whole.IsObject() {
		return Object{}, BadRequest("", "the body must be a JSON object")
	}
	o := Object{fields: map[string]Value{}, request: new(request)}
	for name, value := range whole.Members() {
		o.fields[name] = value
		if slices.Contains(bulk, name) {
			value = nil
		}
		if o.Count(name, value); o.err != nil {
			return Object{}, o.err
		}
	}
	return o, nil
}

// Count holds a value against [MaxValues]. [Parse] has counted the body, so it is for JSON that came inside a string.
func (o Object) Count(name string, value Value) {
	if o.values += value.size(MaxValues); o.values > MaxValues {
		o.Refuse(Clip(name, maxNameBytes), "takes the request over the limit of %d JSON values: send fewer", MaxValues)
	}
}

// Path returns a field's whole name, such as "messages[2].role".
func (o Object) Path(name string) string { return o.path + name }

// Err returns the first fault of the request.
func (o Object) Err() error { return o.err }

// Refuse records a fault in a field. The message is the field's name followed by the format.
func (o Object) Refuse(name, format string, args ...any) {
	if o.err == nil {
		o.err = BadRequest(o.path+name, "%s "+format, append([]any{o.path + name}, args...)...)
	}
}

// Peek returns a field and leaves it unread.
func (o Object) Peek(name string) Value {
	if value := o.fields[name]; string(value) != "null" {
		return value
	}
	return nil
}

// Take removes a field and returns it.
func (o Object) Take(name string) Value {
	defer delete(o.fields, name)
	return o.Peek(name)
}

// Nested reads the value at name as an object.
func (o Object) Nested(name string, value Value) Object {
	child := Object{path: o.path + name + ".", request: o.request}
	if value.IsObject() {
		child.fields = maps.Collect(value.Members())
	} else {
		o.Refuse(name, "must be an object")
	}
	return child
}

// EachObject reads the elements of the list at name, up to the first fault.
func (o Object) EachObject(name string, list Value, read func(Object)) {
	if list != nil && !list.IsList() {
		o.Refuse(name, "must be a list")
	}
	index := 0
	for element := range list.Elements() {
		if o.err != nil {
			break
		}
		read(o.Nested(fmt.Sprintf("%s[%d]", name, index), element))
		index++
	}
}

// Unread lists fields that the server does not act on, each with the JSON values under which that makes no difference
// to the answer. Any other value is refused, and so is a field that is neither read nor listed.
type Unread map[string][]string

// AnyValue marks a field that never changes the answer.
var AnyValue []string

// maxNameBytes bounds a name that a message repeats.
const maxNameBytes = 64

// RefuseRest refuses the first unread field that might change the answer.
func (o Object) RefuseRest(tolerated Unread) {
	for _, name := range slices.Sorted(maps.Keys(o.fields)) {
		value := o.Take(name)
		neutral, known := tolerated[name]
		switch {
		case value == nil, known && neutral == nil:
		case !known:
			o.Refuse(Clip(name, maxNameBytes), "is not supported: check its spelling, or leave it out")
		case !slices.ContainsFunc(neutral, value.equals):
			o.Refuse(name, "is supported only as %s: set it so, or leave it out", strings.Join(neutral, " or "))
		}
	}
}

// Finish ends the reading of a request, and returns its first fault.
func (o Object) Finish(tolerated Unread) error {
	o.RefuseRest(tolerated)
	return o.err
}

// Clip copies the first bytes of a text, so that the rest can be freed.
func Clip(text string, bytes int) string { return strings.Clone(text[:min(len(text), bytes)]) }

// equals compares values, not spellings: 0 equals 0.0.
func (v Value) equals(other string) bool {
	var x, y any
	return json.Unmarshal(v, &x) == nil && json.Unmarshal([]byte(other), &y) == nil && reflect.DeepEqual(x, y)
}
