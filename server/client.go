package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"
)

// client is the other end of one request. Every wait for it has a deadline, so one that stalls is dropped. Errors from
// setting a deadline are ignored: they come from writers that have none, or from a connection whose next use fails.
type client struct {
	request *http.Request
	writer  http.ResponseWriter
	control *http.ResponseController
	timeout time.Duration
	arrived time.Time
	// writeErr is the first failure to write. Nothing is sent after it.
	writeErr error
}

func newClient(w http.ResponseWriter, r *http.Request, timeout time.Duration) *client {
	c := &client{request: r, writer: w, control: http.NewResponseController(w), timeout: timeout, arrived: time.Now()}
	// On every route, because net/http drains a body that the handler left unread.
	if r.ContentLength != 0 {
		_ = c.control.SetReadDeadline(time.Now().Add(timeout))
	}
	return c
}

func (c *client) readObject(limit int64) (object, error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.writer, c.request.Body, limit))
	var tooLarge *http.MaxBytesError
	switch {
	case errors.As(err, &tooLarge):
		return object{}, newError(http.StatusRequestEntityTooLarge, "",
			"the body is over the limit of %d bytes (--max-body-bytes)", limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return object{}, newError(http.StatusRequestTimeout, "", "the body did not arrive within %v", c.timeout)
	case err != nil:
		return object{}, badRequest("", "the body could not be read: %v", err)
	}
	_ = c.control.SetReadDeadline(time.Time{})
	return parseObject(body)
}

func (c *client) limitWrites() {
	_ = c.control.SetWriteDeadline(time.Now().Add(c.timeout))
}

func (c *client) send(data []byte) {
	if c.writeErr != nil {
		return
	}
	c.limitWrites()
	if _, c.writeErr = c.writer.Write(data); c.writeErr != nil {
		return
	}
	if err := c.control.Flush(); !errors.Is(err, http.ErrNotSupported) {
		c.writeErr = err
	}
	// HTTP/2 ends a stream whose deadline passes even while nothing is being written.
	_ = c.control.SetWriteDeadline(time.Time{})
}

func (c *client) sendJSON(status int, value any) {
	body := append(encode(value), '\n')
	c.writer.Header().Set("Content-Type", "application/json")
	c.writer.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.writer.WriteHeader(status)
	c.send(body)
}

// startEvents sends the headers of a stream of server-sent events. The stream never holds a comment: some clients
// fail on one.
func (c *client) startEvents() {
	c.writer.Header().Set("Content-Type", "text/event-stream")
	c.writer.Header().Set("Cache-Control", "no-cache")
	c.writer.Header().Set("X-Accel-Buffering", "no") // nginx would hold the events back
	c.send(nil)
}

func (c *client) sendEvent(value any) { c.send(fmt.Appendf(nil, "data: %s\n\n", encode(value))) }

func (c *client) endEvents() { c.send([]byte("data: [DONE]\n\n")) }

// encode is for this package's reply types, which hold nothing that JSON cannot.
func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
