package tokens

import (
	"fmt"

	"hunch/internal/device"
)

// Slots is a step's one buffer of token ids, with its copy on the host. Each sequence has a stretch of it for the known
// tokens that a model is to read, followed by its drafts and any ratings of those. What the scored rows yield comes
// after all that.
//
//	| known … drafts | known | known … drafts ratings | yields | yields |
type Slots struct {
	Buffer device.Buffer
	device device.Device
	host   []int32
	used   int
	// peeked is the number of slots that are on their way to the host.
	peeked int
}

// SlotsFor bounds the slots of a step whose passes have up to so many rows: those of the target's pass, those of the
// drafter's first, and a rating and a yield for each of the target's.
func SlotsFor(rows int) int { return 4 * rows }

// NewSlots allocates slots that all hold the id 0.
func NewSlots(dev device.Device, rows int) (_ *Slots, err error) {
	s := &Slots{device: dev, host: make([]int32, SlotsFor(rows))}
	if s.Buffer, err = dev.Alloc(4 * int64(len(s.host))); err != nil {
		return nil, fmt.Errorf("allocating the token buffer: %w", err)
	}
	dev.Write(s.Buffer, 0, device.Bytes(s.host))
	return s, nil
}

// Reset begins a step.
func (s *Slots) Reset() { s.used = 0 }

// Put appends some tokens of a text, and returns the slot of the first.
func (s *Slots) Put(text Text, position, count int) (first int) {
	first = s.Reserve(count)
	text.Copy(s.host[first:s.used], position)
	return first
}

// Reserve appends slots that are filled later, and returns the first.
func (s *Slots) Reserve(count int) (first int) {
	s.used += count
	return s.used - count
}

// Host is the host's copy.
func (s *Slots) Host() []int32 { return s.host[:s.used] }

// Upload enqueues a copy to the device.
func (s *Slots) Upload() { s.device.Write(s.Buffer, 0, device.Bytes(s.Host())) }

// Download waits for the device, and copies from it.
func (s *Slots) Download() error { return s.device.Read(device.Bytes(s.Host()), s.Buffer, 0) }

// Peek enqueues a copy from the device, which AwaitPeek can have before later work has run.
func (s *Slots) Peek() {
	s.peeked = s.used
	s.device.Peek(s.Buffer, 4*s.peeked)
}

// AwaitPeek does nothing unless a Peek is under way.
func (s *Slots) AwaitPeek() error {
	peeked := s.host[:s.peeked]
	if s.peeked = 0; len(peeked) == 0 {
		return nil
	}
	return s.device.Peeked(device.Bytes(peeked))
}
