package server_test

import (
	"net/http"
	"strings"
	"testing"

	"hunch/engine"
	"hunch/server"
)

const authorization = "Authorization"

func TestAPIKeys(t *testing.T) {
	s := newSite(t, tinyModel(t), server.Options{APIKeys: []string{"first", "second", ""}})
	for _, path := range []string{
		completions, chats, "/v1/models", "/tokenize", "/detokenize", "/version", "/v1/%6dodels", "/v1/models/any",
	} {
		for _, wrong := range []string{"", "Bearer", "Bearer firs", "Bearer first2", "Basic first", "first"} {
			s.send(t, http.MethodPost, path, greedy, authorization, wrong).
				expectError(t, http.StatusUnauthorized, "", "--api-key")
		}
	}
	for _, path := range []string{"//v1/models", "/v1/models/", "/health/../v1/models", "/V1/models"} {
		s.send(t, http.MethodGet, path, "").expectError(t, http.StatusNotFound, "")
	}
	expect(t, "steps taken for strangers", s.engine.Stats().Steps, 0)

	for _, right := range []string{"Bearer first", "bearer second"} {
		s.send(t, http.MethodPost, completions, greedy, authorization, right).reply(t, http.StatusOK)
	}
	for _, open := range []string{"/health", "/metrics"} {
		s.send(t, http.MethodGet, open, "").text(t, http.StatusOK, "")
	}
}

func TestAllowedOrigins(t *testing.T) {
	const page, allow = "https://app.example", "Access-Control-Allow-Origin"
	for _, c := range []struct {
		allowed []string
		want    string
	}{{nil, ""}, {[]string{"https://other.example"}, ""}, {[]string{page}, page}, {[]string{"*"}, "*"}} {
		s := newSite(t, tinyModel(t), server.Options{AllowedOrigins: c.allowed, APIKeys: []string{"key"}})
		preflight := s.send(t, http.MethodOptions, completions, "", "Origin", page,
			"Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "authorization,content-type")
		expect(t, "the preflight, which has no key", preflight.header.Get(allow), c.want)
		call := s.send(t, http.MethodPost, completions, greedy, "Origin", page, authorization, "Bearer key")
		expect(t, "the call", call.header.Get(allow), c.want)
	}
}

func TestEarlierRepliesAreDraftedOnlyForTheirKey(t *testing.T) {
	model := parrot(t, strings.Split("q1 q2 q3 q4 q5 q6 q7 q8 q9", " ")...)
	model.Speculation = engine.Speculation{Model: "suffix", Tokens: 4, Policy: "fixed"}
	s := newSite(t, model, server.Options{APIKeys: []string{"first", "second"}})
	drafted := func(headers ...string) bool {
		before := s.engine.Stats().Speculation.AcceptedTokens
		s.send(t, http.MethodPost, completions, fields{"prompt": "\n", "temperature": 0}, headers...).
			reply(t, http.StatusOK)
		return s.engine.Stats().Speculation.AcceptedTokens > before
	}
	expect(t, "at first", drafted(authorization, "Bearer first"), false)
	expect(t, "for another key", drafted(authorization, "Bearer second", "X-Api-Key", "firs"), false)
	expect(t, "for the same key", drafted(authorization, "Bearer none", "X-Api-Key", "first"), true)
}
