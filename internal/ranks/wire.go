package ranks

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"io"

	"hunch/internal/device"
)

// Both ends of a connection are the same program, so the messages have no version.
type kind uint32

const (
	// From rank 0, once each and in this order, as JSON.
	seatKind kind = iota
	loadKind
	bindKind
	// From rank 0, as int32. These are the orders, which a follower reports as done.
	passKind
	headKind

	// From a follower.
	aliveKind
	loadedKind // Memory, as JSON
	doneKind   // a byte for each order
	failedKind // the error's text
)

type message struct {
	kind kind
	body []byte
}

// headerBytes hold the kind and the length of the body.
const headerBytes = 8

func jsonMessage(k kind, value any) message {
	body, err := json.Marshal(value)
	if err != nil {
		panic(err) // only structs of numbers and strings are sent
	}
	return message{k, body}
}

func (m message) decode(value any) error { return json.Unmarshal(m.body, value) }

// write makes one call, so that messages of different goroutines do not mix.
func (m message) write(w io.Writer) error {
	frame := make([]byte, 0, headerBytes+len(m.body))
	frame = binary.LittleEndian.AppendUint32(frame, uint32(m.kind))
	frame = binary.LittleEndian.AppendUint32(frame, uint32(len(m.body)))
	_, err := w.Write(append(frame, m.body...))
	return err
}

type reader struct{ *bufio.Reader }

func newReader(r io.Reader) reader { return reader{bufio.NewReaderSize(r, 64<<10)} }

func (r reader) read() (message, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return message{}, err
	}
	m := message{kind(binary.LittleEndian.Uint32(header[:])), make([]byte, binary.LittleEndian.Uint32(header[4:]))}
	_, err := io.ReadFull(r, m.body)
	return m, err
}

func (m message) words() []int32 {
	words := make([]int32, len(m.body)/4)
	copy(device.Bytes(words), m.body)
	return words
}
