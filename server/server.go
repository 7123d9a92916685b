// Package server puts an [engine.Engine] behind the OpenAI HTTP API.
package server

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"hunch/engine"
	"hunch/internal/metrics"
)

// What the zero values of [Options] stand for.
const (
	defaultMaxBodyBytes  = 16 << 20
	defaultClientTimeout = time.Minute
)

// Options configure the handler. The zero value is ready to use.
type Options struct {
	// ModelNames are the names that a request may give as its model. Replies and metrics carry the first. The default
	// is the engine's model.
	ModelNames []string
	// MaxBodyBytes bounds a request's body. The default is 16 MiB.
	MaxBodyBytes int64
	// ClientTimeout bounds the wait for a client to send its body, and to take each part of a reply. Time spent in the
	// engine does not count. The default is a minute.
	ClientTimeout time.Duration
	// Logger gets the failures that are not the request's fault. The zero value discards them.
	Logger zerolog.Logger
}

type server struct {
	engine      *engine.Engine
	info        engine.Info
	options     Options
	started     time.Time
	fingerprint string
	routes      map[string]route
}

// route is what a path does. An error from handle becomes the reply, so handle must not have written anything.
type route struct {
	method string
	handle func(*client) error
}

// New returns the handler of /v1/completions, /v1/chat/completions, /v1/models, /health and /metrics. Closing the
// engine remains the caller's job.
func New(e *engine.Engine, options Options) http.Handler {
	info := e.Info()
	options.ModelNames = slices.Clone(options.ModelNames)
	if len(options.ModelNames) == 0 {
		options.ModelNames = []string{info.Model}
	}
	options.MaxBodyBytes = cmp.Or(options.MaxBodyBytes, defaultMaxBodyBytes)
	options.ClientTimeout = cmp.Or(options.ClientTimeout, defaultClientTimeout)

	s := &server{engine: e, info: info, options: options, started: time.Now(), fingerprint: fingerprint(info)}
	s.routes = map[string]route{
		"/v1/completions":      {http.MethodPost, s.complete},
		"/v1/chat/completions": {http.MethodPost, s.chat},
		"/v1/models":           {http.MethodGet, s.models},
		"/health":              {http.MethodGet, s.health},
		"/metrics":             {http.MethodGet, delegate(metrics.New(e, options.ModelNames[0]))},
	}
	return s
}

// fingerprint marks replies whose text means nothing, so that a saved result still says how it was made.
func fingerprint(info engine.Info) string {
	mark := "hunch"
	if info.DummyWeights {
		mark += "-dummy-weights"
	}
	if info.SyntheticAcceptance != nil {
		mark += fmt.Sprintf("-synthetic-acceptance-%v", *info.SyntheticAcceptance)
	}
	return mark
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := newClient(w, r, s.options.ClientTimeout)
	defer c.limitWrites() // net/http sends the last bytes after the handler returns
	if err := s.dispatch(c); err != nil {
		failure := s.report(err)
		c.sendJSON(failure.Code, errorReply{failure})
	}
}

func (s *server) dispatch(c *client) error {
	path, method := c.request.URL.Path, c.request.Method
	route, found := s.routes[path]
	if !found {
		return newError(http.StatusNotFound, "", "there is no route %.100q: the API's base URL ends in /v1", path)
	}
	if method == http.MethodHead {
		method = http.MethodGet
	}
	if method != route.method {
		c.writer.Header().Set("Allow", route.method)
		return newError(http.StatusMethodNotAllowed, "", "%s takes only %s", path, route.method)
	}
	return route.handle(c)
}

func delegate(handler http.Handler) func(*client) error {
	return func(c *client) error {
		c.limitWrites()
		handler.ServeHTTP(c.writer, c.request)
		return nil
	}
}

func (s *server) health(*client) error {
	if err := s.engine.Err(); err != nil {
		return newError(http.StatusServiceUnavailable, "", "%v", err)
	}
	return nil
}

type modelList struct {
	Object string      `json:"object"`
	Data   []modelCard `json:"data"`
}

type modelCard struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
	// Root is the name that a client can load the tokenizer by.
	Root        string `json:"root"`
	MaxModelLen int    `json:"max_model_len"`
}

func (s *server) models(c *client) error {
	list := modelList{Object: "list"}
	for _, name := range s.options.ModelNames {
		list.Data = append(list.Data, modelCard{
			ID: name, Object: "model", Created: s.started.Unix(), OwnedBy: "hunch",
			Root: s.info.Model, MaxModelLen: s.info.MaxModelLen,
		})
	}
	c.sendJSON(http.StatusOK, list)
	return nil
}
