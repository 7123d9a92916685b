// Package server puts an [engine.Engine] behind the OpenAI HTTP API.
package server

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"hunch/engine"
	"hunch/internal/metrics"
)

const requestIDHeader = "X-Request-Id"

type server struct {
	engine      *engine.Engine
	info        engine.Info
	options     Options
	started     time.Time
	fingerprint string
	metrics     *metrics.Metrics
	// room has a unit for each choice that may be running or waiting.
	room      *semaphore.Weighted
	largeText sync.Mutex
	routes    map[string]route
}

// route is what a path does.
type route struct {
	admit   handler
	methods methods
}

// A handler's error becomes the reply, so one that fails must not have written anything.
type (
	handler func(*client) error
	methods map[string]handler
)

// New returns the handler of the API. Closing the engine remains the caller's job.
func New(e *engine.Engine, options Options) http.Handler {
	info := e.Info()
	options = options.withDefaults(info)
	s := &server{
		engine: e, info: info, options: options, started: time.Now(), fingerprint: fingerprint(info),
		metrics: metrics.New(e, options.ModelNames[0]),
		room:    semaphore.NewWeighted(int64(options.MaxConcurrentRequests)),
	}
	s.routes = map[string]route{
		"/v1/completions":      {s.admitUser, methods{http.MethodPost: s.complete}},
		"/v1/chat/completions": {s.admitUser, methods{http.MethodPost: s.chat}},
		"/v1/models":           {s.admitUser, methods{http.MethodGet: s.models}},
		"/tokenize":            {s.admitUser, methods{http.MethodPost: s.tokenize}},
		"/detokenize":          {s.admitUser, methods{http.MethodPost: s.detokenize}},
		"/version":             {s.admitUser, methods{http.MethodGet: version}},
		"/health":              {admitAnyone, methods{http.MethodGet: s.health}},
		"/metrics":             {admitAnyone, methods{http.MethodGet: s.scrape}},

		speculationPath: {s.admitAdmin, methods{
			http.MethodGet: s.showSpeculation, http.MethodPost: s.switchSpeculation,
		}},
	}
	if len(options.AllowedOrigins) == 0 {
		return s
	}
	return s.withCORS()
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
	if id := r.Header.Get(requestIDHeader); id != "" {
		w.Header().Set(requestIDHeader, id)
	}
	if err := s.dispatch(c); err != nil {
		failure := s.report(err)
		c.sendJSON(failure.Code, errorReply{failure})
	}
}

// dispatch finds a route and its guard by one exact match, so no spelling of a path reaches one without the other.
func (s *server) dispatch(c *client) error {
	path, method := c.request.URL.Path, c.request.Method
	route, found := s.routes[path]
	if !found {
		return newError(http.StatusNotFound, "", "there is no route %.100q: the API's base URL ends in /v1", path)
	}
	if err := route.admit(c); err != nil {
		return err
	}
	if method == http.MethodHead {
		method = http.MethodGet
	}
	handle, allowed := route.methods[method]
	if !allowed {
		others := strings.Join(slices.Sorted(maps.Keys(route.methods)), ", ")
		c.writer.Header().Set("Allow", others)
		return newError(http.StatusMethodNotAllowed, "", "%s takes only %s", path, others)
	}
	return handle(c)
}
