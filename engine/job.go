package engine

import (
	"crypto/rand"
	"slices"

	"hunch/engine/internal/constraint"
	"hunch/engine/internal/reply"
	"hunch/engine/internal/schedule"
	"hunch/proposer"
	"hunch/sampler"
)

// job is a request that has been checked: all that its choices share. While it waits it holds little but its prompts.
// Once it is submitted only the loop changes it, and never the list of choices or their streams.
type job struct {
	queued  *schedule.Request
	choices []*choice
	// open counts the choices that have not ended.
	open int

	sampling   *sampler.Rules
	replies    *reply.Rules
	constraint *constraint.Rules // nil without a format
	// These are numbers of alternatives, or unwanted.
	outputTop, promptTop int
	longestDraft         int
	prediction           indexed
	scope                proposer.Scope
	trace                bool
}

// forcedTokens is the longest draft of an engine with no proposer. Few forced stretches of JSON are longer.
const forcedTokens = 8

// unwanted stands for no log-probabilities at all.
const unwanted = -1

// prompt is what the continuations of one text share. All but its tokens is made when the first of them needs it, and
// dropped when the last ends.
type prompt struct {
	indexed
	maxTokens, open int

	sampling *sampler.Rules
	logprobs []Logprobs
	// spoiled is set if the logits that those came from were not finite.
	spoiled bool
}

// indexed is a text that a copier may come to search.
type indexed struct {
	tokens []int32
	index  *proposer.Index
}

// newJob makes n choices for each prompt, unless the request is refused.
func (e *Engine) newJob(r Request, prompts [][]int32, n int) (*job, error) {
	if err := e.check(r, prompts, n); err != nil {
		return nil, err
	}
	endTokens := e.endTokens(r)
	sampling, err := e.samplingRules(r, endTokens)
	if err != nil {
		return nil, err
	}
	constraint, err := e.constraintRules(r)
	if err != nil {
		return nil, err
	}
	longest := e.options.Speculation.Tokens
	if constraint != nil && !e.options.Speculation.enabled() {
		longest = forcedTokens
	}
	j := &job{
		open: len(prompts) * n, sampling: sampling, constraint: constraint, trace: r.Trace,
		replies: reply.NewRules(reply.Options{
			Tokenizer: e.text.tokenizer, KeepSpecialTokens: r.KeepSpecialTokens, KeepTokens: r.KeepTokens,
			EndTokens: endTokens, Stop: r.Stop, MinTokens: r.MinTokens, IncludeStop: r.IncludeStop,
			ThinkingOpen: r.ThinkingOpen, ThinkingClose: r.ThinkingClose,
		}),
		outputTop: valueOr(r.Logprobs, unwanted), promptTop: valueOr(r.PromptLogprobs, unwanted),
		longestDraft: min(valueOr(r.SpeculativeTokens, longest), longest),
		prediction:   indexed{tokens: slices.Clone(r.Prediction)}, scope: proposer.NewScope(r.Tenant, r.CacheSalt),
	}
	j.queued = schedule.NewRequest(schedule.RequestOptions{
		Salt: e.salt(r, n), Endless: j.replies.Endless(), ScoresPrompts: j.promptTop != unwanted,
		Retries: constraint != nil,
	})
	for _, tokens := range prompts {
		p := &prompt{indexed: indexed{tokens: slices.Clone(tokens)}, maxTokens: e.maxTokens(r, tokens), open: n}
		for i, sequence := range j.queued.Continue(p.tokens, len(tokens)+p.maxTokens, n) {
			c := &choice{job: j, prompt: p, sequence: sequence, seed: e.seed(r, i), stream: newStream()}
			sequence.Owner, j.choices = c, append(j.choices, c)
		}
	}
	return j, nil
}

// salt says whom a request shares blocks with. Without prefix caching, its choices still read their prompt only once.
func (e *Engine) salt(r Request, n int) *string {
	switch {
	case !e.options.NoPrefixCaching:
		return &r.CacheSalt
	case n > 1:
		return new(rand.Text())
	}
	return nil
}

func (e *Engine) seed(r Request, choice int) sampler.Seed {
	if r.Seed != nil {
		return sampler.Seed{Value: uint64(*r.Seed), Choice: r.Choice + choice, Given: true}
	}
	return sampler.Seed{Value: uint64(e.seeds.With(e.seedsUsed.Add(1))), Choice: r.Choice + choice}
}

func (j *job) streams() []*Stream {
	streams := make([]*Stream, len(j.choices))
	for i, c := range j.choices {
		streams[i] = c.stream
	}
	return streams
}
