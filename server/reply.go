package server

import (
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"hunch/engine"
)

// format is what differs between the replies of the two completion routes.
type format struct {
	idPrefix                 string
	wholeObject, chunkObject string
	setText                  func(c *choice, text string, p part)
}

// part says how much of the output a reply holds.
type part int

const (
	wholeReply part = iota
	firstChunk
	laterChunk
)

// reply is a whole answer, or one chunk of a stream.
type reply struct {
	ID                string   `json:"id"`
	Object            string   `json:"object"`
	Created           int64    `json:"created"`
	Model             string   `json:"model"`
	SystemFingerprint string   `json:"system_fingerprint"`
	Choices           []choice `json:"choices"`
	Usage             *usage   `json:"usage,omitempty"`
}

// choice has one of Text, Message and Delta.
type choice struct {
	Index          int                  `json:"index"`
	Text           *string              `json:"text,omitempty"`
	Message        *message             `json:"message,omitempty"`
	Delta          *message             `json:"delta,omitempty"`
	Logprobs       *struct{}            `json:"logprobs"` // always null, but OpenAI's schema requires the key
	FinishReason   *engine.FinishReason `json:"finish_reason"`
	PromptTokenIDs []int32              `json:"prompt_token_ids,omitempty"`
	TokenIDs       []int32              `json:"token_ids,omitempty"`
}

type message struct {
	Role    string `json:"role,omitempty"`
	Content string `json:"content"`
}

type usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
}

func newUsage(u engine.Usage) *usage {
	return &usage{u.PromptTokens, u.CompletionTokens, u.PromptTokens + u.CompletionTokens}
}

func newChoice(j job, f format, delta engine.Delta, p part) choice {
	var c choice
	f.setText(&c, delta.Text, p)
	if delta.Finish != "" {
		c.FinishReason = &delta.Finish
	}
	if j.returnTokenIDs {
		c.TokenIDs = delta.Tokens
		if p != laterChunk {
			c.PromptTokenIDs = j.Prompt
		}
	}
	return c
}

// answer runs a job and sends its output. The engine checks the job before any header is sent.
func (s *server) answer(c *client, j job, f format) error {
	ctx, cancel := context.WithCancel(c.request.Context())
	defer cancel() // frees the cache of a client that was dropped
	output, err := s.engine.Generate(ctx, j.Request)
	if err != nil {
		return err
	}
	r := reply{
		ID:                f.idPrefix + rand.Text(),
		Created:           time.Now().Unix(),
		Model:             s.options.ModelNames[0],
		SystemFingerprint: s.fingerprint,
	}
	if j.stream {
		c.startEvents()
		if err := sendChunks(c, j, f, r, output); err != nil && c.writeErr == nil {
			c.sendEvent(errorReply{s.report(err)})
		}
		c.endEvents()
		return nil
	}

	all, err := output.Collect()
	if err != nil {
		return err
	}
	r.Object, r.Choices, r.Usage = f.wholeObject, []choice{newChoice(j, f, all, wholeReply)}, newUsage(all.Usage)
	c.sendJSON(http.StatusOK, r)
	return nil
}

// sendChunks sends no chunk before the first token, because load generators time that token by the first chunk.
func sendChunks(c *client, j job, f format, chunk reply, output *engine.Stream) error {
	chunk.Object = f.chunkObject
	var delta engine.Delta
	for p := firstChunk; delta.Finish == ""; p = laterChunk {
		var err error
		if delta, err = output.Next(); err != nil {
			return err
		}
		chunk.Choices = []choice{newChoice(j, f, delta, p)}
		if j.runningUsage {
			chunk.Usage = newUsage(delta.Usage)
		}
		if c.sendEvent(chunk); c.writeErr != nil {
			return c.writeErr
		}
	}
	if j.finalUsage {
		chunk.Choices, chunk.Usage = []choice{}, newUsage(delta.Usage)
		c.sendEvent(chunk)
	}
	return nil
}
