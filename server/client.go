package server

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"hunch/server/internal/wire"
)

// writeBytes is the most that a client has to take within one timeout.
const writeBytes = 64 << 10

// client is the other end of one request. Every wait for it has a deadline, so one that stalls is dropped. Errors from
// setting a deadline are ignored: they come from writers that have none, or from a connection whose next use fails.
type client struct {
	request *http.Request
	writer  http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration
	arrived time.Time

	// key admitted the client. It is empty if none was needed.
	key string
	// room is what the body holds in its lane.
	room claim
	// parsed gives up the turn in which the body is being parsed.
	parsed func()
	// status goes out with the first write, unless it is 0. sent counts the bytes of the body.
	status int
	sent   int64

	// These are for the record. generation is nil unless a job reached the engine.
	failure    *wire.Error
	generation *generation
	settings   settings
}

func newClient(w http.ResponseWriter, r *http.Request, timeout time.Duration) *client {
	c := &client{request: r, writer: w, control: http.NewResponseController(w), timeout: timeout, arrived: time.Now()}
	// On every route, because net/http drains a body that the handler left unread.
	if r.ContentLength != 0 {
		c.limitReads()
	}
	return c
}

func (c *client) limitReads()  { _ = c.control.SetReadDeadline(time.Now().Add(c.timeout)) }
func (c *client) stopReading() { _ = c.control.SetReadDeadline(time.Time{}) }
func (c *client) limitWrites() { _ = c.control.SetWriteDeadline(time.Now().Add(c.timeout)) }

// readFailure says why a body was not read. A nil err is a body that was over the limit by its header alone.
func (c *client) readFailure(err error, limit int64) error {
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge || err == nil:
		return wire.Errorf(http.StatusRequestEntityTooLarge, "",
			"the body is over the limit of %d bytes (--max-body-bytes)", limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return wire.Errorf(http.StatusRequestTimeout, "", "the body did not arrive within %v", c.timeout)
	default:
		return wire.BadRequest("", "the body could not be read: %v", err)
	}
}

// Write sends data at once. The timeout starts anew with each part, so a slow reader gets a reply of any size.
func (c *client) Write(data []byte) (written int, err error) {
	if c.status != 0 && c.sent == 0 {
		c.writer.WriteHeader(c.status)
	}
	c.sent += int64(len(data))
	for part := range slices.Chunk(data, writeBytes) {
		c.limitWrites()
		n, err := c.writer.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, c.flush()
}

func (c *client) flush() error {
	c.limitWrites()
	if err := c.control.Flush(); err != nil && !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	// HTTP/2 ends a stream whose deadline passes even while nothing is being written.
	_ = c.control.SetWriteDeadline(time.Time{})
	return nil
}

// sendJSON sends the value that write encodes. Only a short one has a Content-Length.
func (c *client) sendJSON(status int, write func(*wire.Encoder)) {
	c.writer.Header().Set("Content-Type", "application/json")
	c.status = status
	out := wire.NewEncoder(c)
	write(out)
	out.Raw("\n")
	if c.sent == 0 {
		c.writer.Header().Set("Content-Length", strconv.Itoa(out.Pending()))
	}
	_ = out.Flush() // Nobody is left to tell.
}

func (c *client) sendValue(value any) {
	c.sendJSON(http.StatusOK, func(out *wire.Encoder) { out.Value(value) })
}

// startEvents sends the headers of a stream of server-sent events. The stream never holds a comment: some clients
// fail on one.
func (c *client) startEvents() *wire.Encoder {
	c.writer.Header().Set("Content-Type", "text/event-stream")
	c.writer.Header().Set("Cache-Control", "no-cache")
	c.writer.Header().Set("X-Accel-Buffering", "no") // nginx would hold the events back
	_ = c.flush()                                    // The first event will fail too.
	return wire.NewEncoder(c)
}
