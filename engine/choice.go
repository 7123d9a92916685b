package engine

import (
	"errors"
	"math"

	"hunch/engine/internal/constraint"
	"hunch/engine/internal/governor"
	"hunch/engine/internal/reply"
	"hunch/engine/internal/schedule"
	"hunch/internal/device"
	"hunch/proposer"
	"hunch/sampler"
)

var errNonFinite = errors.New("the model's logits for this request are not finite: an activation overflowed, " +
	"or the checkpoint is damaged")

// choice is one continuation of a prompt. The scheduler's sequence has its tokens.
type choice struct {
	job      *job
	prompt   *prompt
	sequence *schedule.Sequence
	seed     sampler.Seed
	stream   *Stream
	// At most one of these is set, once.
	finish  FinishReason
	failure error

	// output is nil before its first step, and after its end.
	*output
}

// output is the state of a choice that runs.
type output struct {
	source     sampler.Source
	reply      *reply.Reply
	constraint *constraint.Output // nil without a format
	copier     proposer.Copier    // nil until it is first asked
	history    governor.History

	// usage.CompletionTokens have been sent, and these have not.
	usage    Usage
	logprobs []Logprobs
	steps    []Step
}

func (c *choice) ended() bool { return c.finish != "" || c.failure != nil }

// begin makes what a choice needs to run.
func (c *choice) begin() {
	p := c.prompt
	if p.sampling == nil {
		p.sampling = c.job.sampling.After(p.tokens)
	}
	c.output = &output{
		source: p.sampling.Source(c.seed), reply: c.job.replies.Begin(p.maxTokens),
		usage: Usage{PromptTokens: len(p.tokens)},
	}
	if rules := c.job.constraint; rules != nil {
		c.constraint = rules.Begin()
	}
	c.stream.begin()
}

// push adds tokens to the reply for as long as that goes on, and returns their number.
func (c *choice) push(tokens []int32) (pushed int) {
	defer c.contain()
	for ; pushed < len(tokens) && !c.ended(); pushed++ {
		longestStop, err := c.admit(tokens[pushed])
		if c.failure = err; err != nil {
			break
		}
		end := c.reply.Push(tokens[pushed], longestStop)
		c.finish = [...]FinishReason{reply.Stopped: FinishStop, reply.Cut: FinishLength}[end]
	}
	return pushed
}

// admit checks the next token, and returns the length of the longest stop string that it may complete.
func (c *choice) admit(token int32) (longestStop int, err error) {
	switch {
	case token == device.Invalid || c.prompt.spoiled:
		return 0, errNonFinite
	case c.constraint == nil:
		return math.MaxInt, nil
	}
	if longestStop, err = c.constraint.Push(token); err != nil {
		return 0, formatError(err)
	}
	return longestStop, nil
}

// send gives the reader what the output has gained.
func (c *choice) send() {
	if all := c.sequence.Text().Output; c.output != nil && len(all) > c.usage.CompletionTokens {
		d := Delta{Tokens: all[c.usage.CompletionTokens:], Finish: c.finish, Logprobs: c.logprobs, Steps: c.steps}
		if c.usage.CompletionTokens == 0 {
			d.PromptLogprobs = c.prompt.logprobs
		}
		c.usage.CompletionTokens = len(all)
		d.Usage = c.usage
		c.stream.send(c.reply.Text(c.ended()), d)
		c.logprobs, c.steps = c.logprobs[:0], c.steps[:0]
	}
	if c.failure != nil {
		c.stream.fail(c.failure)
	}
}

// release frees what a choice that has ended holds, without waiting for the rest of its job.
func (c *choice) release() {
	if c.output != nil {
		*c.output = output{} // the buffers of the last step still point into it
	}
	c.sequence.Owner, c.sequence, c.output = nil, nil, nil
	if c.prompt.open--; c.prompt.open == 0 {
		*c.prompt = prompt{}
	}
	c.job.open--
}
