package server

import (
	"bytes"
	"encoding/json"

	"hunch/engine"
)

// defaultCompletionTokens is max_tokens where a completion gives none.
const defaultCompletionTokens = 16

func (s *server) complete(c *client) error {
	o, err := s.readObject(c)
	if err != nil {
		return err
	}
	echo := field(o, "echo", false)
	promptOnly := echo && string(o.fields["max_tokens"]) == "0"
	if promptOnly {
		o.fields["max_tokens"] = json.RawMessage("1")
	}
	j := s.takeJob(c, o)
	j.promptOnly, j.Logprobs = promptOnly, takeCompletionLogprobs(o)
	inputs := takePrompts(o, s.options.MaxChoices/j.n)
	addSpecialTokens := field(o, "add_special_tokens", true)
	o.refuseRest(unreadInRequest)

	longest := 0
	for _, in := range inputs {
		if in.tokens == nil {
			in.tokens = s.encode(o, "prompt", in.text, addSpecialTokens)
		}
		p := prompt{tokens: j.truncate(in.tokens, s.info.MaxModelLen)}
		if echo && in.text != "" && len(p.tokens) == len(in.tokens) {
			p.echo = in.text
		} else if echo {
			p.echo = s.spellEcho(o, p.tokens, j.KeepSpecialTokens)
		}
		j.prompts, longest = append(j.prompts, p), max(longest, len(p.tokens))
	}
	if *o.err != nil {
		return *o.err
	}
	// Nearer the end of the context the limit stays 0, the rest of it: a default must not get a request refused.
	if j.MaxTokens == 0 && longest+defaultCompletionTokens <= s.info.MaxModelLen {
		j.MaxTokens = defaultCompletionTokens
	}
	if j.Logprobs != nil {
		j.spellLogprobs = s.completionSpeller(j, echo)
		// A negative prompt_logprobs stays, for the engine to refuse.
		if asked := j.PromptLogprobs; echo && (asked == nil || 0 <= *asked && *asked < *j.Logprobs) {
			j.PromptLogprobs = j.Logprobs
		}
	}
	return s.answer(c, j, completionFormat{})
}

func (s *server) spellEcho(o object, tokens []int32, keepSpecialTokens bool) string {
	text, err := s.engine.Decode(tokens, engine.DecodeOptions{KeepSpecialTokens: keepSpecialTokens})
	if err != nil {
		o.refuse("prompt", "cannot be echoed: %v", err)
	}
	return text
}

// input is a prompt as it was sent. tokens is nil for a string.
type input struct {
	text   string
	tokens tokenList
}

func (in *input) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &in.text)
	}
	return in.tokens.UnmarshalJSON(data)
}

// takePrompts reads a string, a list of token ids, or a list of up to limit of those.
func takePrompts(o object, limit int) []input {
	data := o.take("prompt")
	if data == nil {
		o.refuse("prompt", "is missing: give a string or a list of token ids")
		return nil
	}
	if !isListOfPrompts(data) {
		data = []byte("[" + string(data) + "]")
	}
	var inputs []input
	if json.Unmarshal(data, &inputs) != nil {
		o.refuse("prompt", "must be a string, a list of token ids, or a list of either")
		return nil
	}
	if len(inputs) > limit {
		o.refuse("prompt", "holds %d prompts: with this n the limit is %d (--max-choices)", len(inputs), limit)
		return nil
	}
	return inputs
}

func isListOfPrompts(data []byte) bool {
	inner, isList := bytes.CutPrefix(data, []byte("["))
	inner = bytes.TrimSpace(inner)
	return isList && (inner[0] == '"' || inner[0] == '[')
}

type completionFormat struct{}

func (completionFormat) names() (idPrefix, whole, chunk string) {
	return "cmpl-", "text_completion", "text_completion"
}

func (completionFormat) whole(r *reply, c choice, text string) {
	c.Text = &text
	r.Choices = append(r.Choices, c)
}

func (completionFormat) chunks(c choice, text string, _ bool) []choice {
	c.Text = &text
	return []choice{c}
}
