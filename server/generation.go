package server

import (
	"context"
	"iter"
	"time"

	"hunch/engine"
	"hunch/internal/metrics"
	"hunch/server/internal/job"
	"hunch/server/internal/turn"
)

// generation merges the outputs of a job's choices into one stream of events. It keeps of the job only what the reply
// needs, since thousands may wait for minutes.
type generation struct {
	ctx     context.Context
	metrics *metrics.Metrics
	reply   job.Reply
	stream  bool
	// These are as in the job.
	promptOnly, hideReasoning bool
	formatField               string
	// Choice i continues prompt i / n. prompts is nil unless the reply shows them.
	prompts []job.Prompt
	n       int

	news chan news
	// usages holds each choice's latest.
	usages []engine.Usage
	// These are the times of the first event, and of its choice's first step. They are zero until it comes.
	scheduled, firstToken time.Time
}

// news is an event, or a choice's failure.
type news struct {
	event     job.Event
	scheduled time.Time
	err       error
}

// generate starts every choice. They run until ctx ends.
func (s *server) generate(ctx context.Context, j job.Job, t *ticket, c *client) (*generation, error) {
	prompts, reader, err := s.prepare(ctx, &j)
	if err != nil {
		return nil, err
	}
	tokens := make([][]int32, len(prompts))
	for i, prompt := range prompts {
		tokens[i] = prompt.Tokens
	}
	if j.Format != nil || reader.KeepsSchemas() {
		t.keptBytes += t.bodyBytes
	}
	if err := t.holdTokens(j.Request, tokens); err != nil {
		return nil, err
	}
	if j.Format != nil {
		c.parsed() // A short format can take long to compile, and the engine has turns of its own for that.
	}
	outputs, err := s.engine.GenerateChoices(ctx, j.Request, tokens, j.N)
	if err != nil {
		return nil, blame(formatField(&j), err)
	}
	g := &generation{
		ctx: ctx, metrics: s.metrics, reply: j.Reply, stream: j.Stream, n: j.N,
		promptOnly: j.PromptOnly, hideReasoning: j.HideReasoning, formatField: formatField(&j),
		news: make(chan news), usages: make([]engine.Usage, len(outputs)),
	}
	if j.ShowPrompts {
		g.prompts = prompts
	}
	for choice, output := range outputs {
		go g.relay(choice, output, reader.NewSplitter(), s.metrics.Request(c.arrived))
	}
	return g, nil
}

// relay makes events of one choice's output.
func (g *generation) relay(choice int, output *engine.Stream, splitter *turn.Splitter, timing *metrics.Request) {
	defer splitter.Close()
	e := job.Event{Choice: choice, First: true}
	if g.prompts != nil {
		e.Prompt = g.prompts[choice/g.n]
	}
	for {
		delta, err := output.Next()
		if err != nil {
			g.tell(news{err: blame(g.formatField, err)})
			return
		}
		e.Delta = g.delivered(delta)
		scheduled := output.Scheduled()
		timing.Observe(e.Delta, scheduled)
		finish := e.Finish
		pieces := splitter.Write(e.Text, finish != "")
		for i, piece := range pieces {
			e.Piece, e.Called, e.Finish = piece, e.Called || piece.Calls != nil, ""
			if i == len(pieces)-1 {
				e.Finish = finish
			}
			if !g.tell(news{event: e, scheduled: scheduled}) || e.Finish != "" {
				return
			}
			e = job.Event{Choice: choice, Called: e.Called, Delta: engine.Delta{Usage: e.Usage}}
		}
	}
}

// tell reports whether anyone is still listening.
func (g *generation) tell(n news) bool {
	if g.hideReasoning {
		n.event.Reasoning = ""
	}
	select {
	case g.news <- n:
		return true
	case <-g.ctx.Done():
		return false
	}
}

// delivered is the part of a delta that the client gets. Nothing else may be counted.
func (g *generation) delivered(delta engine.Delta) engine.Delta {
	if !g.promptOnly {
		return delta
	}
	g.metrics.Withhold(len(delta.Tokens))
	usage := engine.Usage{PromptTokens: delta.Usage.PromptTokens, CachedTokens: delta.Usage.CachedTokens}
	return engine.Delta{Finish: engine.FinishLength, Usage: usage, PromptLogprobs: delta.PromptLogprobs}
}

// events yields them until every choice has finished, or else ends with the first failure.
func (g *generation) events() iter.Seq2[job.Event, error] {
	return func(yield func(job.Event, error) bool) {
		for unfinished := len(g.usages); unfinished > 0; {
			var n news
			select {
			case n = <-g.news:
			case <-g.ctx.Done():
				n.err = g.ctx.Err()
			}
			if n.err == nil && g.firstToken.IsZero() {
				g.scheduled, g.firstToken = n.scheduled, time.Now()
			}
			if !yield(n.event, n.err) || n.err != nil {
				return
			}
			g.usages[n.event.Choice] = n.event.Usage
			if n.event.Finish != "" {
				unfinished--
			}
		}
	}
}

// collect joins each choice's events into one.
func (g *generation) collect() ([]job.Event, error) {
	joined := make([]job.Joiner, len(g.usages))
	for e, err := range g.events() {
		if err != nil {
			return nil, err
		}
		joined[e.Choice].Add(e)
	}
	wholes := make([]job.Event, len(joined))
	for choice := range joined {
		wholes[choice] = joined[choice].Whole()
	}
	return wholes, nil
}

// usage counts each prompt once, however many choices continue it.
func (g *generation) usage() (total engine.Usage) {
	for choice, u := range g.usages {
		if choice%g.n == 0 {
			total.PromptTokens += u.PromptTokens
			total.CachedTokens += u.CachedTokens
		}
		total.CompletionTokens += u.CompletionTokens
		total.DraftTokens += u.DraftTokens
		total.AcceptedTokens += u.AcceptedTokens
		total.AcceptedPredictionTokens += u.AcceptedPredictionTokens
		total.RejectedPredictionTokens += u.RejectedPredictionTokens
	}
	return total
}
