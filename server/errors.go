package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"hunch/engine"
)

type errorReply struct {
	Error *apiError `json:"error"`
}

// apiError is a failure as the client sees it.
type apiError struct {
	Message string `json:"message"`
	// Type is the status in words, such as BadRequestError.
	Type string `json:"type"`
	// Param is the field at fault, if one is.
	Param *string `json:"param"`
	// Code is the HTTP status, which a stream that has begun has no other way to give.
	Code int `json:"code"`
}

func (e *apiError) Error() string { return e.Message }

func newError(status int, param, format string, args ...any) *apiError {
	words := strings.ReplaceAll(http.StatusText(status), " ", "")
	kind := strings.TrimSuffix(words, "Error") + "Error"
	e := &apiError{Message: fmt.Sprintf(format, args...), Type: kind, Code: status}
	if param != "" {
		e.Param = &param
	}
	return e
}

func badRequest(param, format string, args ...any) error {
	return newError(http.StatusBadRequest, param, format, args...)
}

// report says what to tell the client about err, and logs it if the fault is ours.
func (s *server) report(err error) *apiError {
	if failure, ok := errors.AsType[*apiError](err); ok {
		return failure
	}
	if refusal, ok := errors.AsType[*engine.RequestError](err); ok {
		return newError(http.StatusBadRequest, refusal.Field, "%s", refusal.Message)
	}
	if errors.Is(err, engine.ErrClosed) {
		return newError(http.StatusServiceUnavailable, "", "the server is shutting down")
	}
	// Usually the client has left. If a program that mounts the handler ended the context, it is still listening.
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return newError(http.StatusServiceUnavailable, "", "the request was ended early: %v", err)
	}
	s.options.Logger.Error().Err(err).Msg("request failed")
	return newError(http.StatusInternalServerError, "", "%v", err)
}
