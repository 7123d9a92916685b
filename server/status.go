package server

import (
	"net/http"
	"runtime/debug"
	"strings"

	"hunch/server/internal/wire"
)

func (s *server) health(*client) error {
	if err := s.engine.Err(); err != nil {
		return wire.Errorf(http.StatusServiceUnavailable, "", "%v", err)
	}
	return nil
}

func (s *server) scrape(c *client) error {
	c.limitWrites()
	s.metrics.ServeHTTP(c.writer, c.request)
	return nil
}

// version gives what the Go toolchain stamped into the program: a tag, or a date and a commit.
func version(c *client) error {
	name := "unknown"
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		name = build.Main.Version
	}
	c.sendValue(map[string]string{"version": name})
	return nil
}

func (s *server) models(c *client) error {
	c.sendJSON(http.StatusOK, s.openai.WriteModels)
	return nil
}

func (s *server) model(c *client) error {
	card, err := s.openai.ModelCard(strings.TrimPrefix(c.request.URL.Path, modelPrefix))
	if err == nil {
		c.sendValue(card)
	}
	return err
}
