package wire

import (
	"bytes"
	"encoding/json"
	"iter"
	"strconv"
)

// Value is a part of a body that is known to be valid JSON, with no white space around it. Nil is an absent one.
//
// Its methods walk the text where it lies. encoding/json would copy it at each level, and build a whole list before its
// length could be checked.
type Value []byte

// IsString reports whether v is a string.
func (v Value) IsString() bool { return len(v) > 0 && v[0] == '"' }

// IsList reports whether v is a list.
func (v Value) IsList() bool { return len(v) > 0 && v[0] == '[' }

// IsObject reports whether v is an object.
func (v Value) IsObject() bool { return len(v) > 0 && v[0] == '{' }

// Text returns the text of a string.
func (v Value) Text() (text string, ok bool) {
	ok = v.IsString() && json.Unmarshal(v, &text) == nil
	return text, ok
}

// Texts reads a list of strings.
func (v Value) Texts() (texts []string, ok bool) {
	if !v.IsList() {
		return nil, false
	}
	for element := range v.Elements() {
		text, isText := element.Text()
		if !isText {
			return nil, false
		}
		texts = append(texts, text)
	}
	return texts, true
}

// TokenIDs reads a list of 32-bit integers.
func (v Value) TokenIDs() (ids []int32, ok bool) {
	if !v.IsList() {
		return nil, false
	}
	ids = make([]int32, 0, v.Len())
	for element := range v.Elements() {
		if len(element) > len("-2147483648") {
			return nil, false
		}
		id, err := strconv.ParseInt(string(element), 10, 32)
		if err != nil {
			return nil, false
		}
		ids = append(ids, int32(id))
	}
	return ids, true
}

// Len counts the elements of a list, or the members of an object.
func (v Value) Len() (n int) {
	for range v.Elements() {
		n++
	}
	if v.IsObject() {
		return n / 2
	}
	return n
}

// Elements yields those of a list. For an object it yields names and values in turn.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		depth, start := 0, 1
		for at, mark := range v.punctuation() {
			if depth == 1 && mark != '[' && mark != '{' {
				if element := bytes.TrimSpace(v[start:at]); len(element) > 0 && !yield(element) {
					return
				}
				start = at + 1
			}
			switch mark {
			case '[', '{':
				depth++
			case ']', '}':
				depth--
			}
		}
	}
}

// Members yields those of an object.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		var quoted Value
		for element := range v.Elements() {
			if quoted == nil {
				quoted = element
				continue
			}
			if name, _ := quoted.Text(); !yield(name, element) {
				return
			}
			quoted = nil
		}
	}
}

// Depth counts the lists and objects around the innermost value.
func (v Value) Depth() (deepest int) {
	depth := 0
	for _, mark := range v.punctuation() {
		switch mark {
		case '[', '{':
			depth++
			deepest = max(deepest, depth)
		case ']', '}':
			depth--
		}
	}
	return deepest
}

// size counts v and the values in it at any depth, but stops once it is past limit.
func (v Value) size(limit int) int {
	size := 1
	for at, mark := range v.punctuation() {
		// A value follows each comma, and each opening of a list or an object that is not empty.
		if mark == ',' || (mark == '[' || mark == '{') && !closesAtOnce(v[at+1:]) {
			if size++; size > limit {
				break
			}
		}
	}
	return size
}

func closesAtOnce(rest []byte) bool {
	first := bytes.TrimLeft(rest, " \t\r\n")[0]
	return first == ']' || first == '}'
}

// punctuation yields the brackets, commas and colons that are not in strings, with their places.
func (v Value) punctuation() iter.Seq2[int, byte] {
	return func(yield func(int, byte) bool) {
		for at := 0; at < len(v); at++ {
			switch v[at] {
			case '"':
				for at++; v[at] != '"'; at++ {
					if v[at] == '\\' {
						at++
					}
				}
			case '[', ']', '{', '}', ',', ':':
				if !yield(at, v[at]) {
					return
				}
			}
		}
	}
}
