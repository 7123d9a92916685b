package server

import (
	"context"
	"time"

	"hunch/engine"
	"hunch/internal/metrics"
)

// generation merges the outputs of a job's choices. Choice i continues prompt i / n.
type generation struct {
	server *server
	job    job
	ctx    context.Context
	news   chan news
	// usages holds each choice's latest.
	usages     []engine.Usage
	unfinished int
	metrics    *requestMetrics // of all choices together; nil unless the server gives them
}

// news is what one choice has gained.
type news struct {
	engine.Delta
	index int
	first bool
	err   error
}

// generate starts every choice. They run until ctx ends, also if one is refused.
func (s *server) generate(ctx context.Context, j job, arrived time.Time) (*generation, error) {
	g := &generation{
		server: s, job: j, ctx: ctx, news: make(chan news), unfinished: len(j.prompts) * j.n,
		metrics: newRequestMetrics(s.options.RequestMetrics, s.info.SpeculativeTokens),
	}
	g.usages = make([]engine.Usage, g.unfinished)
	for index := range g.usages {
		request := j.Request
		request.Prompt, request.Choice = j.prompts[index/j.n].tokens, index%j.n
		request.Trace = j.returnSteps || g.metrics != nil
		output, err := s.engine.Generate(ctx, request)
		if err != nil {
			return nil, err
		}
		go g.relay(index, output, s.metrics.Request(arrived))
	}
	return g, nil
}

func (g *generation) relay(index int, output *engine.Stream, timing *metrics.Request) {
	for n := (news{index: index, first: true}); n.Finish == "" && n.err == nil; n.first = false {
		if n.Delta, n.err = output.Next(); n.err == nil {
			timing.Observe(n.Delta, output.Scheduled())
		}
		select {
		case g.news <- n:
		case <-g.ctx.Done():
			return
		}
	}
}

// each calls take with all news until every choice has finished, and stops at the first failure.
func (g *generation) each(take func(news) error) error {
	for g.unfinished > 0 {
		var n news
		select {
		case n = <-g.news:
		case <-g.ctx.Done():
			n.err = g.ctx.Err()
		}
		if n.err != nil {
			return n.err
		}
		if g.job.promptOnly {
			n.Usage.CompletionTokens = 0
			n.Delta = engine.Delta{Finish: engine.FinishLength, Usage: n.Usage, PromptLogprobs: n.PromptLogprobs}
		}
		g.usages[n.index] = n.Usage
		for i := 0; i < len(n.Steps) && g.metrics != nil; i++ {
			g.metrics.Speculation.add(n.Steps[i])
		}
		if n.Finish != "" {
			g.unfinished--
		}
		if err := take(n); err != nil {
			return err
		}
	}
	return nil
}

// collect returns each choice's whole output.
func (g *generation) collect() ([]news, error) {
	wholes, texts := make([]news, len(g.usages)), make([][]byte, len(g.usages))
	err := g.each(func(n news) error {
		texts[n.index] = append(texts[n.index], n.Text...)
		before := wholes[n.index]
		n.Tokens, n.Steps = append(before.Tokens, n.Tokens...), append(before.Steps, n.Steps...)
		n.Logprobs = append(before.Logprobs, n.Logprobs...)
		n.PromptLogprobs = append(before.PromptLogprobs, n.PromptLogprobs...)
		wholes[n.index] = n
		return nil
	})
	for i := range wholes {
		wholes[i].Text, wholes[i].first = string(texts[i]), true
	}
	return wholes, err
}

// usage counts each prompt once, however many choices continue it.
func (g *generation) usage() *usage {
	var total engine.Usage
	for index, u := range g.usages {
		if index%g.job.n == 0 {
			total.PromptTokens += u.PromptTokens
			total.CachedTokens += u.CachedTokens
		}
		total.CompletionTokens += u.CompletionTokens
		total.AcceptedPredictionTokens += u.AcceptedPredictionTokens
		total.RejectedPredictionTokens += u.RejectedPredictionTokens
	}
	return g.job.usage(total)
}
