// Package server puts an [engine.Engine] behind the OpenAI HTTP API.
//
// This package is the handler: it guards the routes, bounds what a request may cost, and runs jobs as one stream of
// events. What requests and replies look like is left to a dialect, under internal.
package server

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"hunch/engine"
	"hunch/internal/metrics"
	"hunch/server/internal/job"
	"hunch/server/internal/openai"
	"hunch/server/internal/wire"
)

const requestIDHeader = "X-Request-Id"

type server struct {
	engine  *engine.Engine
	info    engine.Info
	options Options
	metrics *metrics.Metrics
	openai  *openai.Dialect
	routes  map[string]route

	lanes []lane
	// These are shared by the jobs that are running or waiting.
	choices, tokens *quota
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

// New returns the handler of the API. Its limits hold for all requests to that one handler. Closing the engine remains
// the caller's job.
func New(e *engine.Engine, options Options) http.Handler {
	info := e.Info()
	options = options.withDefaults(info)
	setup := job.Setup{
		Engine: e, Info: info, ModelNames: options.ModelNames, Calls: callForms[options.ToolCalls],
		MaxChoices: options.MaxChoices, MaxStopStrings: options.MaxStopStrings,
		ReportSpeculation: options.RequestMetrics != NoMetrics, ReportSteps: options.RequestMetrics == DetailedMetrics,
	}
	s := &server{
		engine: e, info: info, options: options, metrics: metrics.New(e, options.ModelNames[0]),
		openai: openai.New(setup), lanes: newLanes(),
		choices: newQuota(int64(options.MaxConcurrentRequests)), tokens: newQuota(options.maxHeldTokens()),
	}
	s.routes = map[string]route{
		"/v1/completions":      {s.admitUser, methods{http.MethodPost: s.answer(s.openai.ReadCompletion)}},
		"/v1/chat/completions": {s.admitUser, methods{http.MethodPost: s.answer(s.openai.ReadChat)}},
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

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := newClient(w, r, s.options.ClientTimeout)
	defer c.limitWrites() // net/http sends the last bytes after the handler returns
	defer c.room.release()
	if id := r.Header.Get(requestIDHeader); id != "" {
		w.Header().Set(requestIDHeader, id)
	}
	if err := s.dispatch(c); err != nil {
		c.room.release()
		failure := s.report(err)
		if failure.Status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		c.sendJSON(failure.Status, func(out *wire.Encoder) { openai.WriteError(out, failure) })
	}
}

// dispatch finds a route and its guard by one exact match, so no spelling of a path reaches one without the other.
func (s *server) dispatch(c *client) error {
	path, method := c.request.URL.Path, c.request.Method
	route, found := s.routes[path]
	if !found {
		return wire.Errorf(http.StatusNotFound, "", "there is no route %.100q: the API's base URL ends in /v1", path)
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
		return wire.Errorf(http.StatusMethodNotAllowed, "", "%s takes only %s", path, others)
	}
	return handle(c)
}
