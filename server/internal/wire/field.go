package wire

import (
	"bytes"
	"encoding/json"
)

// Scalar is the type of a field that has no parts.
type Scalar interface {
	bool | int | int64 | float64 | string
}

// Optional takes a field, and returns nil if it is absent or at fault.
func Optional[T Scalar](o Object, name string) *T {
	data := o.Take(name)
	if data == nil {
		return nil
	}
	value := new(T)
	// Clients that have only one type of number write an integer as 40.0.
	if json.Unmarshal(bytes.TrimSuffix(data, []byte(".0")), value) != nil {
		o.Refuse(name, "must be %s", describe(*value))
		return nil
	}
	return value
}

// Field takes a field that has a default.
func Field[T Scalar](o Object, name string, absent T) T {
	if value := Optional[T](o, name); value != nil {
		return *value
	}
	return absent
}

// Required takes a field that has none.
func Required[T Scalar](o Object, name string) (absent T) {
	o.Require(name)
	return Field(o, name, absent)
}

// Require refuses an object that lacks a field.
func (o Object) Require(name string) {
	if o.Peek(name) == nil {
		o.Refuse(name, "is missing")
	}
}

// TokenIDs takes a list of token ids, and returns nil if it is absent or at fault.
func (o Object) TokenIDs(name string) []int32 {
	value := o.Take(name)
	ids, ok := value.TokenIDs()
	if value != nil && !ok {
		o.Refuse(name, "must be a list of token ids")
	}
	return ids
}

func describe(value any) string {
	switch value.(type) {
	case bool:
		return "true or false"
	case int, int64:
		return "an integer that fits 64 signed bits"
	case float64:
		return "a finite number"
	default:
		return "a string"
	}
}
