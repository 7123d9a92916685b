package conformance

import (
	"bytes"
	"fmt"
	"slices"

	"hunch/internal/device"
)

func testMemory(s *suite) {
	free, total, err := s.dev.Capacity()
	s.must("Capacity", err)
	if free <= 0 || free > total {
		s.fail("Capacity", fmt.Sprintf("%d bytes are free of %d", free, total))
	}
	for _, c := range []matrixCase{dense(96, 33, device.F16), int4(256, 264, 64, device.F16)} {
		least := int64(c.In * c.Out / 2)
		if !c.Int4() {
			least *= 4
		}
		if got := s.dev.MatrixBytes(c.MatrixShape); got < least {
			s.fail("MatrixBytes "+c.String(), fmt.Sprintf("%d bytes cannot hold %d of weights", got, least))
		}
	}

	// Overlapping writes land in order, however many and large they are, from a slice that is reused at once.
	for _, size := range []int{1, 4099, pick(s, 40<<20, 1<<20) + 1} {
		buffer, pattern, want := s.alloc(int64(size)), s.randomBytes(size), make([]byte, size)
		name := fmt.Sprintf("a buffer of %d bytes", size)
		if buffer.Bytes() < int64(size) {
			s.fail(name, fmt.Sprintf("Bytes is %d", buffer.Bytes()))
		}
		write := func(offset int, data []byte) {
			copy(want[offset:], data)
			lent := slices.Clone(data)
			s.dev.Write(buffer, int64(offset), lent)
			clear(lent)
		}
		write(0, pattern)
		for range 200 {
			offset := s.random.IntN(size)
			write(offset, pattern[:1+s.random.IntN(min(size-offset, 1<<16))])
		}
		for _, offset := range []int{0, size / 3} {
			if !bytes.Equal(s.download(name, buffer, int64(offset), size-offset), want[offset:]) {
				s.fail(name, fmt.Sprintf("what was read from offset %d is not what was written", offset))
			}
		}
	}
	s.tryPeek(4, 1)
	// So much is written meanwhile that a back end has to reuse its memory for transfers.
	s.tryPeek(4099, pick(s, 10, 1))
}

// tryPeek checks that a peek sees the work before it, and none after.
func (s *suite) tryPeek(size, laterWrites int) {
	const laterBytes = 8 << 20
	buffer, want, got := s.alloc(laterBytes), s.randomBytes(size), make([]byte, size)
	s.dev.Write(buffer, 0, want)
	s.dev.Peek(buffer, size)
	for range laterWrites {
		s.dev.Write(buffer, 0, make([]byte, laterBytes))
	}
	if s.must("Peeked", s.dev.Peeked(got)); !bytes.Equal(got, want) {
		s.fail(fmt.Sprintf("Peek at %d bytes", size), "they are not those that were written before it")
	}
}

// testMisuse checks that a failure is an error, and that it is kept.
func testMisuse(s *suite) {
	short := device.HostMatrix{MatrixShape: dense(32, 32, device.F16).MatrixShape, Weights: make([]byte, 100)}
	if _, err := s.dev.NewMatrix(short); err == nil {
		s.fail("NewMatrix with too few bytes", "no error")
	}

	s.reopen()
	cache := s.idleCache()
	s.dev.SetBatch(device.Batch{
		Rows: limits.Rows + 1, Cache: cache, Sequences: []device.Sequence{{Count: 1, Blocks: firstBlocks(1)}},
	})
	_, recordErr := s.dev.Record(func() {})
	syncErr := s.dev.Sync()
	readErr := s.dev.Read(make([]byte, 4), cache.Arena, 0)
	if recordErr == nil || syncErr == nil || readErr == nil {
		s.fail("a batch outside the limits",
			fmt.Sprintf("Record, Sync and Read returned %v, %v and %v", recordErr, syncErr, readErr))
	}
	s.abandon()

	s.reopen()
	head := device.Head{
		In: s.upload(make([]byte, 128)), Rows: []int32{0}, Weight: s.newWeights(dense(32, 32, device.F16)).matrix,
		Out: s.alloc(128),
	}
	if _, err := s.dev.Record(func() { s.dev.Head(head) }); err == nil {
		s.fail("Head inside Record", "no error")
	}
	s.abandon()
}

// abandon closes a device that has failed. Whether Close repeats the failure is unspecified.
func (s *suite) abandon() {
	_ = s.dev.Close()
	s.dev = nil
}
