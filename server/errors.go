package server

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"hunch/engine"
	"hunch/server/internal/anthropic"
	"hunch/server/internal/openai"
	"hunch/server/internal/wire"
)

// report says what to tell the client about err, and logs it if the fault is ours.
func (s *server) report(err error) *wire.Error {
	if failure, ok := errors.AsType[*wire.Error](err); ok {
		return failure
	}
	if refusal, ok := errors.AsType[*engine.RequestError](err); ok {
		return wire.Errorf(http.StatusBadRequest, refusal.Field, "%s", refusal.Message)
	}
	if errors.Is(err, engine.ErrClosed) {
		return wire.Errorf(http.StatusServiceUnavailable, "", "the server is shutting down")
	}
	// Usually the client has left. If a program that mounts the handler ended the context, it is still listening.
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return wire.Errorf(http.StatusServiceUnavailable, "", "the request was ended early: %v", err)
	}
	s.options.Logger.Error().Err(err).Msg("request failed")
	return wire.Errorf(http.StatusInternalServerError, "", "%v", err)
}

// sendFailure answers in the form of the API that the path belongs to, whoever has refused the request.
func (c *client) sendFailure() {
	write := openai.WriteError
	if strings.HasPrefix(c.request.URL.Path, messagesPath) {
		write = anthropic.WriteError
	}
	c.sendJSON(c.failure.Status, func(out *wire.Encoder) { write(out, c.failure) })
}
