// Package server puts an [engine.Engine] behind OpenAI's and Anthropic's HTTP APIs.
//
// This package is the handler: it guards the routes, bounds what a request may cost, and runs jobs as one stream of
// events. What requests and replies look like is left to a dialect, under internal.
package server

import (
	"net/http"

	"go.opentelemetry.io/otel/trace"

	"hunch/engine"
	"hunch/internal/metrics"
	"hunch/server/internal/job"
	"hunch/server/internal/openai"
)

const requestIDHeader = "X-Request-Id"

type server struct {
	engine   *engine.Engine
	info     engine.Info
	options  Options
	template habits
	metrics  *metrics.Metrics
	tracer   trace.Tracer // nil unless spans are wanted
	openai   *openai.Dialect
	routes   map[string]route

	lanes []lane
	// These are shared by the jobs that are running or waiting.
	choices, tokens *quota
}

// New returns the handler of the API. Its limits hold for all requests to that one handler. Closing the engine remains
// the caller's job.
func New(e *engine.Engine, options Options) http.Handler {
	info := e.Info()
	options = options.withDefaults(info)
	template := probeTemplate(e)
	if template.harmony && options.ToolCalls == NoToolCalls && !options.SplitReasoning {
		options.ToolCalls = Harmony
	}
	setup := job.Setup{
		Engine: e, Info: info, ModelNames: options.ModelNames, Calls: callForms[options.ToolCalls],
		MaxChoices: options.MaxChoices, MaxStopStrings: options.MaxStopStrings,
		ReportSpeculation: options.RequestMetrics != NoMetrics, ReportSteps: options.RequestMetrics == DetailedMetrics,
	}
	s := &server{
		engine: e, info: info, options: options, template: template, metrics: metrics.New(e, options.ModelNames[0]),
		openai: openai.New(setup), lanes: newLanes(),
		choices: newQuota(int64(options.MaxConcurrentRequests)), tokens: newQuota(options.maxHeldTokens()),
	}
	s.routes = s.newRoutes(setup)
	if options.TracerProvider != nil {
		s.tracer = options.TracerProvider.Tracer("hunch/server")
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
	name, route := s.find(r.URL.Path)
	if err := s.dispatch(c, route); err != nil {
		c.room.release()
		if c.failure = s.report(err); c.failure.Status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		c.sendFailure()
	}
	if route.audience != probes {
		s.record(c, name)
	}
}
