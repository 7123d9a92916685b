package server

import (
	"context"
	"net/http"
	"time"

	"hunch/engine"
)

// format is what differs between the replies of the two completion routes. Its methods put a text into a choice that
// has everything else.
type format interface {
	names() (idPrefix, whole, chunk string)
	// whole adds the choice to a reply.
	whole(r *reply, c choice, text string)
	// chunks returns one choice for each chunk to send.
	chunks(c choice, text string, first bool) []choice
}

// reply is a whole answer, or one chunk of a stream.
type reply struct {
	ID                string          `json:"id"`
	Object            string          `json:"object"`
	Created           int64           `json:"created"`
	Model             string          `json:"model"`
	SystemFingerprint string          `json:"system_fingerprint"`
	Choices           []choice        `json:"choices"`
	Usage             *usage          `json:"usage,omitempty"`
	Metrics           *requestMetrics `json:"metrics,omitempty"`
	PromptLogprobs    promptLogprobs  `json:"prompt_logprobs,omitempty"`
}

// choice has one of Text, Message and Delta.
type choice struct {
	Index          int                  `json:"index"`
	Text           *string              `json:"text,omitempty"`
	Message        *message             `json:"message,omitempty"`
	Delta          *message             `json:"delta,omitempty"`
	Logprobs       any                  `json:"logprobs"` // null unless asked for: OpenAI's schema requires the key
	FinishReason   *engine.FinishReason `json:"finish_reason"`
	PromptTokenIDs []int32              `json:"prompt_token_ids,omitempty"`
	TokenIDs       []int32              `json:"token_ids,omitempty"`
	Steps          []step               `json:"steps,omitempty"`
	PromptLogprobs promptLogprobs       `json:"prompt_logprobs,omitempty"`
}

type usage struct {
	PromptTokens     int        `json:"prompt_tokens"`
	CompletionTokens int        `json:"completion_tokens"`
	TotalTokens      int        `json:"total_tokens"`
	Cache            cacheUsage `json:"prompt_tokens_details"`
	// Details are given only beside a prediction.
	Details *predictionUsage `json:"completion_tokens_details,omitempty"`
}

type cacheUsage struct {
	Tokens int `json:"cached_tokens"`
}

type predictionUsage struct {
	Accepted int `json:"accepted_prediction_tokens"`
	Rejected int `json:"rejected_prediction_tokens"`
}

func (j job) usage(u engine.Usage) *usage {
	total := &usage{PromptTokens: u.PromptTokens, CompletionTokens: u.CompletionTokens}
	total.Cache.Tokens = u.CachedTokens
	total.TotalTokens = u.PromptTokens + u.CompletionTokens
	if j.Prediction != nil {
		total.Details = &predictionUsage{u.AcceptedPredictionTokens, u.RejectedPredictionTokens}
	}
	return total
}

// choice returns the text of news apart, for a format to place.
func (g *generation) choice(n news) (c choice, text string) {
	j := &g.job
	c.Index, text = n.index, n.Text
	if n.Finish != "" {
		c.FinishReason = &n.Finish
	}
	prompt := j.prompts[n.index/j.n]
	if n.first {
		text = prompt.echo + text
	}
	if j.returnTokenIDs {
		c.TokenIDs = n.Tokens
		if n.first {
			c.PromptTokenIDs = prompt.tokens
		}
	}
	if j.spellLogprobs != nil {
		c.Logprobs = j.spellLogprobs(n)
	}
	if j.promptAlternatives != nil {
		c.PromptLogprobs = g.server.spellPromptLogprobs(n.PromptLogprobs, *j.promptAlternatives)
	}
	if j.returnSteps {
		c.Steps = g.spellSteps(n.Delta)
	}
	return c, text
}

// answer runs a job and sends its output. The engine checks the job before any header is sent.
func (s *server) answer(c *client, j job, f format) error {
	choices := int64(len(j.prompts) * j.n)
	if !s.room.TryAcquire(choices) {
		c.writer.Header().Set("Retry-After", "1")
		return newError(http.StatusTooManyRequests, "", "the server is at its limit of %d requests at once "+
			"(--max-concurrent-requests): try again shortly", s.options.MaxConcurrentRequests)
	}
	defer s.room.Release(choices)
	ctx, cancel := context.WithCancel(c.request.Context())
	defer cancel() // frees the cache of a client that was dropped
	g, err := s.generate(ctx, j, c.arrived)
	if err != nil {
		return err
	}

	idPrefix, wholeObject, chunkObject := f.names()
	r := reply{
		ID: idPrefix + j.id, Object: wholeObject, Created: time.Now().Unix(),
		Model: s.options.ModelNames[0], SystemFingerprint: s.fingerprint,
	}
	if !j.stream {
		return sendWhole(c, g, f, r)
	}
	r.Object = chunkObject
	c.startEvents()
	if err := sendChunks(c, g, f, r); err != nil && c.writeErr == nil {
		c.sendEvent(errorReply{s.report(err)})
	}
	c.endEvents()
	return nil
}

func sendWhole(c *client, g *generation, f format, r reply) error {
	wholes, err := g.collect()
	if err != nil {
		return err
	}
	for _, n := range wholes {
		bare, text := g.choice(n)
		f.whole(&r, bare, text)
	}
	r.Usage, r.Metrics = g.usage(), g.metrics
	c.sendJSON(http.StatusOK, r)
	return nil
}

// sendChunks sends no chunk before the first token, because load generators time that token by the first chunk.
func sendChunks(c *client, g *generation, f format, chunk reply) error {
	err := g.each(func(n news) error {
		if g.job.runningUsage {
			chunk.Usage = g.job.usage(n.Usage)
		}
		bare, text := g.choice(n)
		for _, filled := range f.chunks(bare, text, n.first) {
			chunk.Choices = []choice{filled}
			c.sendEvent(chunk)
		}
		return c.writeErr
	})
	if err == nil && g.job.finalUsage {
		chunk.Choices, chunk.Usage, chunk.Metrics = []choice{}, g.usage(), g.metrics
		c.sendEvent(chunk)
	}
	return err
}
