package wire

import (
	"encoding/json"
	"io"
	"iter"
	"strconv"
)

// flushBytes is how much an encoder gathers before it writes.
const flushBytes = 32 << 10

// Encoder writes JSON as it is made, so a reply of any size takes the memory of its largest string. It puts in the
// commas. After a failure to write it drops everything, and lists end early.
type Encoder struct {
	out     io.Writer
	pending []byte
	// follows is set if the next value or name comes after another in its list or object.
	follows bool
	err     error
}

// NewEncoder returns an encoder that writes to out, in parts of some tens of kilobytes and at each Flush.
func NewEncoder(out io.Writer) *Encoder { return &Encoder{out: out} }

// Pending counts the bytes that have yet to be written.
func (e *Encoder) Pending() int { return len(e.pending) }

// Flush writes them, and returns the first failure to write.
func (e *Encoder) Flush() error {
	if e.err == nil && len(e.pending) > 0 {
		_, e.err = e.out.Write(e.pending)
	}
	e.pending = e.pending[:0]
	return e.err
}

// Raw adds text that goes around a JSON value, such as the frame of an event.
func (e *Encoder) Raw(text string) {
	e.pending, e.follows = append(e.pending, text...), false
}

// Event writes a server-sent event whose data is one value.
func (e *Encoder) Event(data func()) {
	e.Raw("data: ")
	data()
	e.Raw("\n\n")
}

// Object writes an object. Each member is a call of Name and then a value.
func (e *Encoder) Object(members func()) { e.enclose('{', members, '}') }

// Name begins a member of an object.
func (e *Encoder) Name(name string) *Encoder {
	e.String(name)
	e.Raw(":")
	return e
}

// List writes a list of the values that elements writes.
func (e *Encoder) List(elements func()) { e.enclose('[', elements, ']') }

// Each calls write with each item, for as long as someone reads.
func Each[T any](e *Encoder, items []T, write func(T)) {
	for i := 0; i < len(items) && e.err == nil; i++ {
		write(items[i])
	}
}

// ListOf writes a list with a value for each item.
func ListOf[T any](e *Encoder, items []T, write func(T)) {
	e.List(func() { Each(e, items, write) })
}

// Integers writes a list of them.
func Integers[T byte | int32 | int](e *Encoder, list []T) {
	ListOf(e, list, func(n T) { e.Int(int(n)) })
}

// Null writes null.
func (e *Encoder) Null() {
	e.separate()
	e.pending = append(e.pending, "null"...)
}

// Int writes an integer.
func (e *Encoder) Int(n int) {
	e.separate()
	e.pending = strconv.AppendInt(e.pending, int64(n), 10)
}

// Float writes a finite number.
func (e *Encoder) Float(x float64) {
	e.separate()
	e.pending = strconv.AppendFloat(e.pending, x, 'g', -1, 64)
}

// String writes a string.
func (e *Encoder) String(text string) {
	e.separate()
	e.pending = append(appendEscaped(append(e.pending, '"'), text), '"')
}

// Text writes one string that comes in pieces of whole characters.
func (e *Encoder) Text(pieces iter.Seq[string]) {
	e.enclose('"', func() {
		for piece := range pieces {
			if e.pending = appendEscaped(e.pending, piece); len(e.pending) >= flushBytes && e.Flush() != nil {
				break
			}
		}
	}, '"')
}

// Value writes something small as encoding/json does. It must hold nothing that JSON cannot.
func (e *Encoder) Value(value any) {
	e.separate()
	e.pending = append(e.pending, marshal(value)...)
}

func (e *Encoder) enclose(opening byte, inside func(), closing byte) {
	e.separate()
	e.pending, e.follows = append(e.pending, opening), false
	inside()
	e.pending, e.follows = append(e.pending, closing), true
}

// separate comes before each value.
func (e *Encoder) separate() {
	if len(e.pending) >= flushBytes {
		_ = e.Flush() // It keeps its error.
	}
	if e.follows {
		e.pending = append(e.pending, ',')
	}
	e.follows = true
}

// appendEscaped leaves all but plain ASCII, which names and most tokens are, to encoding/json.
func appendEscaped(out []byte, text string) []byte {
	for i := range len(text) {
		if b := text[i]; b < ' ' || b > '~' || b == '"' || b == '\\' || b == '<' || b == '>' || b == '&' {
			quoted := marshal(text)
			return append(out, quoted[1:len(quoted)-1]...)
		}
	}
	return append(out, text...)
}

func marshal(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
