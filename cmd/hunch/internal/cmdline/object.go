package cmdline

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

const objectType = "json"

// Object is the value of a flag that takes a JSON object, as a whole or key by key. Keys win over the whole.
type Object struct {
	whole    string
	hasWhole bool
	keys     []setting
}

// setting is a value for one key.
type setting struct {
	path  []string
	value json.RawMessage
	// items, if it is not nil, are added to a list.
	items []string
}

func (o *Object) Type() string { return objectType }

// Set takes an object, or what [Spelling.Value] makes of a key.
func (o *Object) Set(text string) error {
	if keyed, ok := strings.CutPrefix(text, "."); ok {
		o.keys = append(o.keys, readSetting(keyed))
		return nil
	}
	if text == "None" {
		text = ""
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &fields); text != "" && err != nil {
		return fmt.Errorf(`it must be a JSON object like {"key": "value"}, quoted for the shell (%w)`, err)
	}
	o.whole, o.hasWhole = text, true
	return nil
}

// Fill adds what a weaker source gives, unless this one has given the whole.
func (o *Object) Fill(weaker Object) {
	if !o.hasWhole {
		o.whole, o.hasWhole, o.keys = weaker.whole, weaker.hasWhole, append(weaker.keys, o.keys...)
	}
}

// readSetting takes as text whatever is neither JSON nor a count.
func readSetting(text string) setting {
	keys, value, _ := strings.Cut(text, "=")
	keys, isList := strings.CutSuffix(keys, "+")
	s := setting{path: strings.Split(keys, "."), value: json.RawMessage(value)}
	switch count, err := Count(value); {
	case isList:
		s.items = strings.Split(value, ",")
	case json.Valid(s.value):
	case err == nil:
		s.value = strconv.AppendInt(nil, count, 10)
	default:
		s.value, _ = json.Marshal(value) // Every string has an encoding.
	}
	return s
}

// String is the object, or "" if there is none.
func (o *Object) String() string {
	text := json.RawMessage(o.whole)
	for _, s := range o.keys {
		text = s.apply(text, s.path)
	}
	return string(text)
}

// apply replaces whatever is on the path and of another kind. It encodes only what is known to be JSON.
func (s setting) apply(old json.RawMessage, path []string) (text json.RawMessage) {
	switch {
	case len(path) > 0:
		var fields map[string]json.RawMessage
		if json.Unmarshal(old, &fields) != nil || fields == nil {
			fields = map[string]json.RawMessage{}
		}
		fields[path[0]] = s.apply(fields[path[0]], path[1:])
		text, _ = json.Marshal(fields)
	case s.items != nil:
		var list []any
		_ = json.Unmarshal(old, &list)
		for _, item := range s.items {
			list = append(list, item)
		}
		text, _ = json.Marshal(list)
	default:
		text = s.value
	}
	return text
}

// JSON is nil if there is no object.
func (o *Object) JSON() json.RawMessage {
	if text := o.String(); text != "" {
		return json.RawMessage(text)
	}
	return nil
}

// Fields are nil if there is no object.
func (o *Object) Fields() (fields map[string]json.RawMessage) {
	_ = json.Unmarshal(o.JSON(), &fields) // Set has checked it.
	return fields
}

// Word spells a JSON value as a command line would. null is "".
func Word(value json.RawMessage) (word string) {
	if json.Unmarshal(value, &word) != nil {
		return string(value)
	}
	return word
}
