package server

import (
	"context"
	"errors"
	"net/http"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// reader is a dialect's way from a route's body to a job. requestID is the client's, and may be empty.
type reader func(body []byte, requestID string) (job.Job, error)

// answer returns the handler of a route that generates. The engine checks a job before any header is sent.
func (s *server) answer(read reader) handler {
	return func(c *client) error {
		t := s.newTicket()
		defer t.release()
		if err := t.holdChoices(1); err != nil {
			_ = s.skipBody(c) // The refusal stands either way.
			return err
		}
		ctx, cancel := context.WithCancel(c.request.Context())
		defer cancel() // frees the cache of a client that was dropped

		g, err := parseBody(s, c, func(body []byte) (*generation, error) { return s.start(ctx, c, t, read, body) })
		if err != nil {
			return err
		}
		c.room.release()
		if c.generation = g; g.stream {
			s.sendEvents(c, g)
			return nil
		}
		return sendWhole(c, g)
	}
}

// start takes a body as far as the engine's queue. A server that is too full for its choices tokenizes nothing.
func (s *server) start(ctx context.Context, c *client, t *ticket, read reader, body []byte) (*generation, error) {
	j, err := read(body, c.request.Header.Get(requestIDHeader))
	if err != nil {
		return nil, err
	}
	if err := t.holdChoices(len(j.Inputs) * j.N); err != nil {
		return nil, err
	}
	t.bodyBytes = len(body)
	if holder, holds := j.Reply.(job.Holder); holds {
		t.keptBytes = holder.HeldBytes()
	}
	j.Tenant = c.key
	c.settings = settings{j.N, j.MaxTokens, j.Temperature, j.TopP}
	g, err := s.generate(ctx, j, t, c)
	if refusal, ok := errors.AsType[*engine.RequestError](err); ok {
		return nil, j.Reply.Refusal(refusal)
	}
	return g, err
}

func sendWhole(c *client, g *generation) error {
	choices, err := g.collect()
	if err != nil {
		return err
	}
	c.sendJSON(http.StatusOK, func(out *wire.Encoder) { g.reply.Whole(out, choices, g.usage()) })
	return nil
}

// sendEvents sends none before the first token, because load generators time that token by the first event.
func (s *server) sendEvents(c *client, g *generation) {
	out := c.startEvents()
	for event, err := range g.events() {
		if err != nil {
			c.failure = s.report(err)
			g.reply.Fail(out, c.failure)
			_ = out.Flush() // Nobody is left to tell.
			return
		}
		if g.reply.Event(out, event); out.Flush() != nil {
			c.failure = &wire.Error{Status: statusClientLeft}
			return
		}
	}
	g.reply.End(out, g.usage())
	_ = out.Flush()
}
