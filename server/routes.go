package server

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"hunch/server/internal/wire"
)

const (
	// modelRoute takes every path that goes on after modelPrefix, since the name of a model has slashes.
	modelPrefix = "/v1/models/"
	modelRoute  = modelPrefix + "{id}"
	// noRoute is what the series call any path that has none.
	noRoute = "none"
)

// route is what a path does.
type route struct {
	audience audience
	methods  methods
}

// A handler's error becomes the reply, so one that fails must not have written anything.
type (
	handler func(*client) error
	methods map[string]handler
)

func get(h handler) methods  { return methods{http.MethodGet: h} }
func post(h handler) methods { return methods{http.MethodPost: h} }

func (s *server) newRoutes() map[string]route {
	return map[string]route{
		"/v1/completions":      {users, post(s.answer(s.openai.ReadCompletion))},
		"/v1/chat/completions": {users, post(s.answer(s.openai.ReadChat))},
		"/v1/models":           {users, get(s.models)},
		modelRoute:             {users, get(s.model)},
		"/tokenize":            {users, post(s.tokenize)},
		"/detokenize":          {users, post(s.detokenize)},
		"/version":             {users, get(version)},

		"/health":  {probes, get(s.health)},
		"/ping":    {probes, methods{http.MethodGet: s.health, http.MethodPost: s.health}},
		"/metrics": {probes, get(s.scrape)},

		"/admin/speculation":  {admins, methods{http.MethodGet: s.showSpeculation, http.MethodPost: s.switchSpeculation}},
		"/reset_prefix_cache": {admins, post(s.resetPrefixCache)},
	}
}

// find gives a path's handlers together with their audience, so no spelling of it reaches them past their guard. The
// route of an unknown path has no methods.
func (s *server) find(path string) (name string, r route) {
	if id, isModel := strings.CutPrefix(path, modelPrefix); isModel && id != "" {
		path = modelRoute
	}
	if r, found := s.routes[path]; found {
		return path, r
	}
	return noRoute, route{}
}

func (s *server) dispatch(c *client, r route) error {
	path, method := c.request.URL.Path, c.request.Method
	if r.methods == nil {
		return wire.Errorf(http.StatusNotFound, "", "there is no route %.100q: the API's base URL ends in /v1", path)
	}
	if err := s.admit(c, r.audience); err != nil {
		return err
	}
	if method == http.MethodHead {
		method = http.MethodGet
	}
	handle, allowed := r.methods[method]
	if !allowed {
		others := strings.Join(slices.Sorted(maps.Keys(r.methods)), ", ")
		c.writer.Header().Set("Allow", others)
		return wire.Errorf(http.StatusMethodNotAllowed, "", "%.100s takes only %s", path, others)
	}
	return handle(c)
}
