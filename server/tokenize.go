package server

import (
	"iter"
	"math"
	"net/http"

	"hunch/engine"
	"hunch/server/internal/openai"
	"hunch/server/internal/wire"
)

// tokenize gives the ids that either completion route would run, also of a text that is too long for them.
func (s *server) tokenize(c *client) error {
	tokens, err := parseBody(s, c, func(body []byte) ([]int32, error) {
		in, err := s.openai.ReadTokenize(body)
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
	c.sendJSON(http.StatusOK, func(out *wire.Encoder) { s.openai.WriteTokens(out, tokens) })
	return nil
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
