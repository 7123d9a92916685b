package server

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net/http"
	"runtime"

	"golang.org/x/sync/semaphore"

	"hunch/server/internal/wire"
)

const (
	// freeBytes of any body are read without asking. So a small request never waits for another's sender, and a sender
	// that holds room has at least sent this much.
	freeBytes = 256 << 10
	// parsingBytes bounds the bodies that one lane parses at once, unless a single one is larger. Parsing, rendering
	// and tokenizing take about ten bytes for each.
	parsingBytes = 8 << 20
)

// A lane takes the bodies of one range of sizes, first come first served. A request waits only for others of about
// its own size, so large ones cannot starve small ones.
type lane struct {
	largest int64
	// room has a unit for each byte that may be held, up to capacity. It is nil where bodies are within freeBytes.
	room     *semaphore.Weighted
	capacity int64
	// parsers is taken only for work on the processor, never while waiting for a client.
	parsers *semaphore.Weighted
}

// newLanes returns them from the smallest to the largest.
func newLanes() []lane {
	lanes := []lane{
		{largest: 16 << 10},
		{largest: freeBytes},
		{largest: 4 << 20, capacity: 64 << 20},
		{largest: math.MaxInt64 - 1, capacity: 32 << 20},
	}
	for i := range lanes {
		l := &lanes[i]
		// The other half of the cores is for the running streams.
		l.parsers = semaphore.NewWeighted(max(1, min(int64(runtime.GOMAXPROCS(0)/2), parsingBytes/l.largest)))
		if l.capacity > 0 {
			l.room = semaphore.NewWeighted(l.capacity)
		}
	}
	return lanes
}

// parseBody reads a request's body, and calls parse in its turn. All work that grows with the body belongs in parse.
// The body's room stays taken until the request ends or calls freeRoom, and so also covers what parse returns.
func parseBody[T any](s *server, c *client, parse func(body []byte) (T, error)) (none T, err error) {
	body, err := s.receive(c)
	if err != nil {
		return none, err
	}
	fitting := s.lanes
	for int64(len(body)) > fitting[0].largest {
		fitting = fitting[1:]
	}
	if err := fitting[0].parsers.Acquire(c.request.Context(), 1); err != nil {
		return none, err
	}
	defer fitting[0].parsers.Release(1)
	return parse(body)
}

// receive reads a body, once there is room for it. One of unknown length moves up a lane each time it outgrows one.
func (s *server) receive(c *client) ([]byte, error) {
	limit, declared := s.options.MaxBodyBytes, c.request.ContentLength
	source := http.MaxBytesReader(c.writer, c.request.Body, limit)
	if declared > limit {
		// It is read all the same: most clients look for a reply only when they have sent everything.
		_, err := io.Copy(io.Discard, source)
		return nil, c.readFailure(err, limit)
	}
	var body bytes.Buffer
	for _, l := range s.lanes {
		if l.largest < freeBytes || l.room != nil && declared > l.largest {
			continue
		}
		size := min(l.largest, limit)
		if declared >= 0 {
			size = min(size, declared)
		}
		if l.room != nil {
			size = min(size, l.capacity)
			if err := c.takeRoom(l.room, size); err != nil {
				return nil, err
			}
		}
		if declared >= 0 {
			body.Grow(max(int(size)-body.Len(), 0) + bytes.MinRead)
		}
		if _, err := io.CopyN(&body, source, l.largest+1-int64(body.Len())); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, c.readFailure(err, limit)
		}
	}
	c.stopReading()
	return body.Bytes(), nil
}

// takeRoom waits for room, in place of any that the client has. The wait does not count against the client.
func (c *client) takeRoom(room *semaphore.Weighted, size int64) error {
	if !room.TryAcquire(size) {
		// The streams of a connection share its window, so one that is not being read would stop those that have room.
		if c.request.ProtoMajor > 1 {
			return c.tooBusy("too many large bodies are arriving at once")
		}
		if err := room.Acquire(c.request.Context(), size); err != nil {
			return err
		}
		c.limitReads()
	}
	c.freeRoom()
	c.room, c.roomTaken = room, size
	return nil
}

func (c *client) freeRoom() {
	if c.room != nil {
		c.room.Release(c.roomTaken)
		c.room = nil
	}
}

// tooBusy is the refusal of a request that may well succeed later.
func (c *client) tooBusy(format string, args ...any) error {
	c.writer.Header().Set("Retry-After", "1")
	return wire.Errorf(http.StatusTooManyRequests, "", format+": try again shortly", args...)
}
