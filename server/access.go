package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/rs/cors"

	"hunch/server/internal/wire"
)

// audience is who may call a route.
type audience int

const (
	users audience = iota
	admins
	// probes need no key, and come too often to be recorded.
	probes
)

func (s *server) admit(c *client, a audience) error {
	switch a {
	case probes:
		return nil
	case admins:
		return s.admitAdmin(c)
	default:
		return s.admitUser(c)
	}
}

func (s *server) admitUser(c *client) error {
	if len(s.options.APIKeys) == 0 {
		return nil
	}
	return requireKey(c, "--api-key", s.options.APIKeys...)
}

// requireKey takes a key in OpenAI's header or in Anthropic's. A client may fill the other with anything.
func requireKey(c *client, flag string, keys ...string) error {
	scheme, token, _ := strings.Cut(c.request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || !isKey(token, keys) {
		token = c.request.Header.Get("X-Api-Key")
	}
	if isKey(token, keys) {
		c.key = token
		return nil
	}
	c.writer.Header().Set("WWW-Authenticate", "Bearer")
	return wire.Errorf(http.StatusUnauthorized, "",
		"the key is missing or wrong: send the server's %s in the header Authorization: Bearer KEY, or x-api-key", flag)
}

// isKey compares digests, and all of them, so that its time says nothing about a key or its length.
func isKey(token string, keys []string) bool {
	given, matches := sha256.Sum256([]byte(token)), 0
	for _, key := range keys {
		want := sha256.Sum256([]byte(key))
		matches += subtle.ConstantTimeCompare(given[:], want[:])
	}
	return matches > 0 && token != ""
}

// withCORS opens every route but the admin's to the allowed origins.
func (s *server) withCORS() http.Handler {
	open := cors.New(cors.Options{
		AllowedOrigins: s.options.AllowedOrigins, AllowedHeaders: []string{"*"},
		ExposedHeaders: []string{requestIDHeader},
	}).Handler(s)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, route := s.find(r.URL.Path); route.audience == admins {
			s.ServeHTTP(w, r)
		} else {
			open.ServeHTTP(w, r)
		}
	})
}
