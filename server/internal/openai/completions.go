package openai

import (
	"slices"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// defaultCompletionTokens is max_tokens where a completion gives none.
const defaultCompletionTokens = 16

// ReadCompletion reads a body of /v1/completions. requestID may be empty.
func (d *Dialect) ReadCompletion(body []byte, requestID string) (job.Job, error) {
	o, err := d.parse(body)
	if err != nil {
		return job.Job{}, err
	}
	echo := wire.Field(o, "echo", false)
	j, r := d.takeJob(o, requestID)
	j.PromptOnly = echo && takeIf(o, "max_tokens", "0")
	j.MaxTokens, j.DefaultMaxTokens = job.TakeCount(o, "max_tokens"), defaultCompletionTokens
	j.Logprobs = takeAlternatives(o, "logprobs")
	j.Inputs = takePrompts(o, d.MaxChoices/j.N)
	o.RefuseRest(unreadInRequest)
	if echo && !d.Info.HasTokenizer {
		o.Refuse("prompt", "cannot be echoed without a tokenizer, and --skip-tokenizer-init is set")
	}
	if o.Err() != nil {
		return job.Job{}, o.Err()
	}

	j.ShowPrompts = j.ShowPrompts || echo
	// A negative prompt_logprobs stays, for the engine to refuse.
	if asked := j.PromptLogprobs; echo && j.Logprobs != nil && (asked == nil || 0 <= *asked && *asked < *j.Logprobs) {
		j.PromptLogprobs = j.Logprobs
	}
	r.id, r.alternatives = "cmpl-"+r.id, j.Logprobs
	r.route = &completion{reply: r, echo: echo, places: make([]place, len(j.Inputs)*j.N)}
	return j, nil
}

// takePrompts reads a string, a list of token ids, or a list of up to limit of those.
func takePrompts(o wire.Object, limit int) (inputs []job.Input) {
	value, addSpecialTokens := o.Take("prompt"), wire.Field(o, "add_special_tokens", true)
	if value == nil {
		o.Refuse("prompt", "is missing: give a string or a list of token ids")
	}
	prompts, count := slices.Values([]wire.Value{value}), 1
	if isListOfPrompts(value) {
		prompts, count = value.Elements(), value.Len()
	}
	if count > limit {
		o.Refuse("prompt", "holds %d prompts: with this n the limit is %d (--max-choices)", count, limit)
	}
	for prompt := range prompts {
		if o.Err() != nil {
			return nil
		}
		text, isText := prompt.Text()
		tokens, isIDs := prompt.TokenIDs()
		if !isText && !isIDs {
			o.Refuse("prompt", "must be a string, a list of token ids, or a list of either")
		}
		inputs = append(inputs, job.Input{Text: text, Tokens: tokens, AddSpecialTokens: addSpecialTokens})
	}
	return inputs
}

func isListOfPrompts(value wire.Value) bool {
	for first := range value.Elements() {
		return value.IsList() && (first.IsString() || first.IsList())
	}
	return false
}

// completion writes the choices of /v1/completions.
type completion struct {
	*reply
	echo bool
	// places are those of the choices, from chunk to chunk.
	places []place
}

func (*completion) objects() (whole, chunk string) { return "text_completion", "text_completion" }

func (*completion) refusal(err *engine.RequestError) error { return err }

func (c *completion) whole(out *wire.Encoder, choices []job.Event) {
	wire.ListOf(out.Name("choices"), choices, func(e job.Event) { c.choice(out, e) })
}

func (c *completion) chunks(out *wire.Encoder, e job.Event) {
	c.chunk(out, e, func() { c.choice(out, e) })
}

func (c *completion) choice(out *wire.Encoder, e job.Event) {
	out.Object(func() {
		out.Name("index").Int(e.Choice)
		if c.alternatives == nil {
			c.text(out.Name("text"), e)
			out.Name("logprobs").Null()
		} else {
			c.textWithLogprobs(out, e)
		}
		writeFinish(out, e.Finish)
		c.tokensAndSteps(out, e)
		c.promptLogprobs(out, e)
	})
}

func (c *completion) text(out *wire.Encoder, e job.Event) {
	if !c.echo || !e.First {
		out.String(e.Content)
		return
	}
	prompt := slices.Values([]string{e.Prompt.Text})
	if e.Prompt.Text == "" {
		// It cannot fail: there is a tokenizer, and the engine has checked these ids.
		prompt, _ = c.Engine.DecodePieces(e.Prompt.Tokens, engine.DecodeOptions{KeepSpecialTokens: c.keepSpecialTokens})
	}
	out.Text(func(yield func(string) bool) {
		for piece := range prompt {
			if !yield(piece) {
				return
			}
		}
		yield(e.Content)
	})
}
