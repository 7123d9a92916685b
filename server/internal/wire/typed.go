package wire

import (
	"bytes"
	"encoding/json"
	"slices"
)

// Typed writes an object whose first member is its "type".
func (e *Encoder) Typed(kind string, members func()) {
	e.Object(func() {
		e.Name("type").String(kind)
		members()
	})
}

// TypedEvent writes a server-sent event that is named for the type of its data.
func (e *Encoder) TypedEvent(kind string, members func()) {
	e.Raw("event: " + kind + "\n")
	e.Event(func() { e.Typed(kind, members) })
}

// Verbatim writes a value of any size as it is. In an event it must have no line break.
func (e *Encoder) Verbatim(value Value) {
	e.separate()
	for part := range slices.Chunk(value, flushBytes) {
		if e.pending = append(e.pending, part...); len(e.pending) >= flushBytes && e.Flush() != nil {
			return
		}
	}
}

// Quote makes a string for JSON that no client sees. [Encoder.String] would take six bytes for each of <, > and &.
func Quote(text string) Value {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string cannot fail.
	return bytes.TrimSpace(quoted.Bytes())
}

// Child takes a field that is an object. An absent one reads as an empty one.
func (o Object) Child(name string) Object {
	value := o.Take(name)
	if value == nil {
		value = Value("{}")
	}
	return o.Nested(name, value)
}
