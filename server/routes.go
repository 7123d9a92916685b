package server

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"hunch/server/internal/anthropic"
	"hunch/server/internal/job"
	"hunch/server/internal/responses"
	"hunch/server/internal/wire"
)

const (
	// A route that ends in anyID takes every path that goes on after its prefix, since the name of a model has slashes.
	anyID          = "{id}"
	modelPrefix    = "/v1/models/"
	responsePrefix = "/v1/responses/"
	// noRoute is what the series call any path that has none.
	noRoute = "none"
	// messagesPath begins those of Anthropic's API.
	messagesPath = "/v1/messages"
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

func (s *server) newRoutes(setup job.Setup) map[string]route {
	messages := anthropic.Dialect{Setup: setup}
	return map[string]route{
		"/v1/completions":      {users, post(s.answer(s.openai.ReadCompletion))},
		"/v1/chat/completions": {users, post(s.answer(s.openai.ReadChat))},
		"/v1/models":           {users, get(s.models)},
		modelPrefix + anyID:    {users, get(s.model)},
		"/tokenize":            {users, post(s.tokenize(s.openai.ReadTokenize, s.openai.WriteTokens))},
		"/detokenize":          {users, post(s.detokenize)},
		"/version":             {users, get(version)},

		"/v1/responses": {users, post(s.answer(responses.New(setup).Read))},
		responsePrefix + anyID: {users, methods{
			http.MethodGet: noResponse, http.MethodPost: noResponse, http.MethodDelete: noResponse,
		}},

		messagesPath:                   {users, post(s.answer(messages.ReadMessages))},
		messagesPath + "/count_tokens": {users, post(s.tokenize(messages.ReadCount, anthropic.WriteCount))},

		"/health":  {probes, get(s.health)},
		"/ping":    {probes, methods{http.MethodGet: s.health, http.MethodPost: s.health}},
		"/metrics": {probes, get(s.scrape)},

		"/admin/speculation": {admins, methods{
			http.MethodGet: s.showSpeculation, http.MethodPost: s.switchSpeculation,
		}},
		"/reset_prefix_cache": {admins, post(s.resetPrefixCache)},
	}
}

// find gives a path's handlers together with their audience, so no spelling of it reaches them past their guard. The
// route of an unknown path has no methods.
func (s *server) find(path string) (name string, r route) {
	for _, prefix := range []string{modelPrefix, responsePrefix} {
		if id, found := strings.CutPrefix(path, prefix); found && id != "" {
			path = prefix + anyID
		}
	}
	if r, found := s.routes[path]; found {
		return path, r
	}
	return noRoute, route{}
}

func (s *server) dispatch(c *client, r route) error {
	path, method := c.request.URL.Path, c.request.Method
	if r.methods == nil {
		return wire.Errorf(http.StatusNotFound, "",
			"there is no route %.100q: the API's base URL ends in /v1, but without it for Anthropic's clients", path)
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

func noResponse(c *client) error {
	return wire.Errorf(http.StatusNotFound, "",
		"%.100q is not supported: this server stores no responses, and has only POST /v1/responses", c.request.URL.Path)
}
