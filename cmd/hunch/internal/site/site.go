// Package site keeps the ports of `hunch serve`, from before the model has loaded until the last request has ended.
package site

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/rs/zerolog"
)

const (
	idleTimeout = 10 * time.Minute
	// FarewellTimeout is how long clients get, once the engine has stopped, to take the error that says so.
	FarewellTimeout = 2 * time.Second
)

// Site is a listener, and the HTTP server on it.
type Site struct {
	URL string
	// Loopback says that only this machine can reach it.
	Loopback bool

	gate
	web    *http.Server
	failed chan error
}

// Listen starts to answer probes. It serves plain HTTP if secure is nil.
func Listen(address string, secure *tls.Config, headerTimeout time.Duration, logger zerolog.Logger) (*Site, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another --port or --host", err)
	}
	s := &Site{Loopback: listener.Addr().(*net.TCPAddr).IP.IsLoopback(), failed: make(chan error, 1)}
	s.web = &http.Server{
		Handler:           &s.gate,
		TLSConfig:         secure,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          log.New(logger, "", 0),
	}
	if secure == nil {
		s.URL = "http://" + listener.Addr().String()
		go func() { s.failed <- s.web.Serve(listener) }()
	} else {
		s.URL = "https://" + listener.Addr().String()
		go func() { s.failed <- s.web.ServeTLS(listener, "", "") }()
	}
	return s, nil
}

// Failed gives the error with which the listener stopped.
func (s *Site) Failed() <-chan error { return s.failed }

// Close waits a moment for open connections, and then drops them.
func (s *Site) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), FarewellTimeout)
	defer cancel()
	if s.web.Shutdown(ctx) != nil {
		s.web.Close()
	}
}
