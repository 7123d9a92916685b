// Package site keeps the ports of `hunch serve`, from before the model has loaded until the last request has ended.
package site

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"net"
	"net/http"
	"path"
	"strings"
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

// Options configure a [Site].
type Options struct {
	Address string
	// RootPath is a prefix that a proxy may have left on a request's path.
	RootPath string
	// TLS is nil for plain HTTP.
	TLS           *tls.Config
	HeaderTimeout time.Duration
	Logger        zerolog.Logger
}

// Listen starts to answer probes.
func Listen(o Options) (*Site, error) {
	listener, err := net.Listen("tcp", o.Address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another --port or --host", err)
	}
	s := &Site{Loopback: listener.Addr().(*net.TCPAddr).IP.IsLoopback(), failed: make(chan error, 1)}
	s.web = &http.Server{
		Handler:           underRoot(o.RootPath, &s.gate),
		TLSConfig:         o.TLS,
		ReadHeaderTimeout: o.HeaderTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          log.New(o.Logger, "", 0),
	}
	if o.TLS == nil {
		s.URL = "http://" + listener.Addr().String()
		go func() { s.failed <- s.web.Serve(listener) }()
	} else {
		s.URL = "https://" + listener.Addr().String()
		go func() { s.failed <- s.web.ServeTLS(listener, "", "") }()
	}
	return s, nil
}

// underRoot takes the root off before anything reads the path, so that a route has one guard under both of its names.
func underRoot(root string, routes http.Handler) http.Handler {
	if root = path.Join("/", root); root == "/" {
		return routes
	}
	stripped := http.StripPrefix(root, routes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, root+"/") {
			stripped.ServeHTTP(w, r)
		} else {
			routes.ServeHTTP(w, r)
		}
	})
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
