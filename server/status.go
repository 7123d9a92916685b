package server

import (
	"net/http"
	"runtime/debug"
)

func (s *server) health(*client) error {
	if err := s.engine.Err(); err != nil {
		return newError(http.StatusServiceUnavailable, "", "%v", err)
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
	c.sendJSON(http.StatusOK, map[string]string{"version": name})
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
