package ranks

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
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

// packPass appends each sequence as its start, count, slot, dropped blocks and the lengths of its two tables, and then
// those.
func packPass(words []int32, sequences []device.Sequence) []int32 {
	for _, s := range sequences {
		words = append(words, int32(s.Start), int32(s.Count), int32(s.Slot), int32(s.Sliding.Dropped),
			int32(len(s.Blocks)), int32(len(s.Sliding.Blocks)))
		words = append(append(words, s.Blocks...), s.Sliding.Blocks...)
	}
	return words
}

func unpackPass(words []int32) (sequences []device.Sequence, err error) {
	const fields = 6
	for len(words) > 0 {
		if len(words) < fields || min(words[4], words[5]) < 0 || int(words[4])+int(words[5]) > len(words)-fields {
			return nil, errors.New("a pass was cut short")
		}
		middle, end := fields+words[4], fields+words[4]+words[5]
		sequences = append(sequences, device.Sequence{
			Start: int(words[0]), Count: int(words[1]), Slot: int(words[2]), Blocks: words[fields:middle],
			Sliding: device.Table{Dropped: int(words[3]), Blocks: words[middle:end]},
		})
		words = words[end:]
	}
	return sequences, nil
}
