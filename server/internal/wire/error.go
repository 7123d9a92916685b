// Package wire is the JSON that every dialect reads and writes, at a cost that follows its size: a request is read in
// place, with its limits checked first, and a reply is sent as it is encoded.
package wire

import (
	"fmt"
	"net/http"
)

// Error is a failure as the client is to see it. A dialect gives it its form.
type Error struct {
	// Status is the HTTP status.
	Status int
	// Field is the one at fault, if one is.
	Field   string
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an error whose message is formatted.
func Errorf(status int, field, format string, args ...any) *Error {
	return &Error{Status: status, Field: field, Message: fmt.Sprintf(format, args...)}
}

// BadRequest is [Errorf] with the status 400.
func BadRequest(field, format string, args ...any) error {
	return Errorf(http.StatusBadRequest, field, format, args...)
}
