package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"hunch/internal/metrics"
	"hunch/server/internal/wire"
)

const (
	// statusClientLeft is nginx's. Under the 503 that nobody read, impatient clients would look like a failing server.
	statusClientLeft = 499
	// maxRecordedBytes bounds a text of the client's choosing in the log or in a span.
	maxRecordedBytes = 200
)

// record leaves what there is to know of a request that has ended in the series, the log and a span. None of them gets
// a body, a query, a key or an error's message, which may quote a prompt.
func (s *server) record(c *client, routeName string) {
	e := metrics.Exchange{
		Route: routeName, Method: c.request.Method, Status: cmp.Or(c.status, http.StatusOK),
		Took: time.Since(c.arrived), Sent: c.sent,
		// A length that was merely declared must not swamp the sum.
		Received: min(max(c.request.ContentLength, 0), s.options.MaxBodyBytes),
	}
	if e.Status == http.StatusServiceUnavailable && c.hasLeft() {
		e.Status = statusClientLeft
	}
	s.metrics.Count(e)
	if s.options.AccessLog {
		s.logAccess(c, e)
	}
	if s.tracer != nil {
		s.addSpan(c, e)
	}
}

func (c *client) hasLeft() bool { return errors.Is(c.request.Context().Err(), context.Canceled) }

// outcome is the status of a request's end, which a stream that began with 200 may not have kept.
func (c *client) outcome(e metrics.Exchange) int {
	switch {
	case c.failure == nil:
		return e.Status
	case c.failure.Status == http.StatusServiceUnavailable && c.hasLeft():
		return statusClientLeft
	}
	return c.failure.Status
}

func (s *server) logAccess(c *client, e metrics.Exchange) {
	line := s.options.Logger.Info().Str("client", c.request.RemoteAddr).
		Str("method", wire.Clip(e.Method, maxRecordedBytes)).
		Str("path", wire.Clip(c.request.URL.Path, maxRecordedBytes)).
		Int("status", e.Status).Float64("seconds", e.Took.Seconds())
	if id := c.id(); id != "" {
		line.Str("id", id)
	}
	if outcome := c.outcome(e); outcome != e.Status {
		line.Int("stream_status", outcome)
	}
	if c.failure != nil && c.failure.Field != "" {
		line.Str("param", c.failure.Field)
	}
	if c.generation != nil {
		u := c.generation.usage()
		line.Int("prompt_tokens", u.PromptTokens).Int("cached_tokens", u.CachedTokens).
			Int("output_tokens", u.CompletionTokens)
	}
	line.Msg("request")
}

// id is what the client can name a request by.
func (c *client) id() string {
	return wire.Clip(c.request.Header.Get(requestIDHeader), maxRecordedBytes)
}
