package server

import (
	"iter"
	"math"
	"net/http"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/openai"
	"hunch/server/internal/wire"
)

// tokenize returns the handler of a route that finds the ids that a job would run, also of a text too long for one.
func (s *server) tokenize(read func(body []byte) (job.Input, error), write func(*wire.Encoder, []int32)) handler {
	return func(c *client) error {
		tokens, err := parseBody(s, c, func(body []byte) ([]int32, error) {
			in, err := read(body)
			if err != nil {
				return nil, err
			}
			text, err := s.render(c.request.Context(), in)
			if err != nil {
				return nil, err
			}
			return s.encode(c.request.Context(), "prompt", text, in.AddSpecialTokens, math.MaxInt)
		})
		if err != nil {
			return err
		}
		c.sendJSON(http.StatusOK, func(out *wire.Encoder) { write(out, tokens) })
		return nil
	}
}

func (s *server) detokenize(c *client) error {
	text, err := parseBody(s, c, func(body []byte) (iter.Seq[string], error) {
		tokens, err := s.openai.ReadDetokenize(body)
		if err != nil {
			return nil, err
		}
		return s.engine.DecodePieces(tokens, engine.DecodeOptions{KeepSpecialTokens: true})
	})
	if err != nil {
		return err
	}
	c.sendJSON(http.StatusOK, func(out *wire.Encoder) { openai.WriteText(out, text) })
	return nil
}
