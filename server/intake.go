package server

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net/http"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// shortBody is about what a connection costs anyway. Such a body takes no room, and so waits for no other's sender.
	shortBody = 16 << 10
	// roomBytes bounds the bodies that one lane holds, from their arrival until they are parsed.
	roomBytes = 32 << 20
	// parsingBytes bounds those that it parses at once, unless a single one is larger.
	parsingBytes = 8 << 20
	// bytesPerByte is about the memory that parsing, rendering and tokenizing take for each byte of a body.
	bytesPerByte = 10
)

// laneSizes are the largest bodies of each lane. The last leaves space to count one byte more.
var laneSizes = []int64{shortBody, 256 << 10, 4 << 20, math.MaxInt64 - 1}

// A lane takes the bodies of one range of sizes, first come first served. A request waits only for others of about
// its own size, so large ones cannot starve small ones.
type lane struct {
	largest int64
	room    *quota
	// parsers is taken only for work on the processor, never while waiting for a client.
	parsers *semaphore.Weighted
}

func newLanes() []lane {
	cores := int64(runtime.GOMAXPROCS(0) / 2) // The other half is for the running streams.
	lanes := make([]lane, len(laneSizes))
	for i, largest := range laneSizes {
		lanes[i] = lane{largest, newQuota(roomBytes), semaphore.NewWeighted(max(1, min(cores, parsingBytes/largest)))}
	}
	return lanes
}

func (s *server) laneFor(size int64) lane {
	i, _ := slices.BinarySearch(laneSizes, size)
	return s.lanes[min(i, len(s.lanes)-1)]
}

// parseBody reads a request's body, and calls parse in its turn. All work that grows with the body belongs in parse.
// The body's room stays taken until the request ends or releases it, and so also covers what parse returns.
func parseBody[T any](s *server, c *client, parse func(body []byte) (T, error)) (none T, err error) {
	body, err := s.receive(c)
	if err != nil {
		return none, err
	}
	parsers := s.laneFor(int64(len(body))).parsers
	if err := parsers.Acquire(c.request.Context(), 1); err != nil {
		return none, err
	}
	c.parsed = sync.OnceFunc(func() { parsers.Release(1) })
	defer c.parsed()
	if len(body) > shortBody {
		limitGarbage(bytesPerByte * len(body))
	}
	return parse(body)
}

// receive reads a body, once there is room for it. One of unknown length moves up a lane each time it outgrows one.
func (s *server) receive(c *client) ([]byte, error) {
	limit, declared := s.options.MaxBodyBytes, c.request.ContentLength
	if declared > limit {
		return nil, c.readFailure(s.skipBody(c), limit)
	}
	source := http.MaxBytesReader(c.writer, c.request.Body, limit)
	var body bytes.Buffer
	for {
		l, size := s.laneFor(max(declared, int64(body.Len()))), declared
		if declared < 0 {
			size = min(l.largest, limit)
		}
		if size > shortBody {
			if err := c.takeRoom(l.room, size); err != nil {
				return nil, err
			}
		}
		// In one piece, since doubling leaves as much again in garbage. A length that is merely declared gets no more
		// than its room.
		body.Grow(max(int(min(declared, roomBytes)), 0) + bytes.MinRead)
		if _, err := io.CopyN(&body, source, l.largest+1-int64(body.Len())); errors.Is(err, io.EOF) {
			c.stopReading()
			return body.Bytes(), nil
		} else if err != nil {
			return nil, c.readFailure(err, limit)
		}
	}
}

// skipBody reads a body that is refused unseen: most clients look for a reply only when they have sent everything.
func (s *server) skipBody(c *client) error {
	size, err := io.Copy(io.Discard, http.MaxBytesReader(c.writer, c.request.Body, s.options.MaxBodyBytes))
	if size > shortBody {
		limitGarbage(0)
	}
	return err
}

// takeRoom waits for room, in place of any that the client has. The wait does not count against the client.
func (c *client) takeRoom(room *quota, size int64) error {
	taken := claim{quota: room}
	if !taken.tryRaise(size) {
		// The streams of a connection share its window, so one that is not being read would stop those that have room.
		if c.request.ProtoMajor > 1 {
			return tooBusy("the server is at its limit of %d MiB of such bodies at once", roomBytes>>20)
		}
		if err := taken.await(c.request.Context(), size); err != nil {
			return err
		}
		c.limitReads()
	}
	c.room.release()
	c.room = taken
	return nil
}
