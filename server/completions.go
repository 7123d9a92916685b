package server

import (
	"encoding/json"

	"hunch/engine"
)

// defaultCompletionTokens is max_tokens where a completion gives none.
const defaultCompletionTokens = 16

var completionFormat = format{
	idPrefix:    "cmpl-",
	wholeObject: "text_completion",
	chunkObject: "text_completion",
	setText:     func(c *choice, text string, _ part) { c.Text = &text },
}

func (s *server) complete(c *client) error {
	o, j, err := s.readRequest(c)
	if err != nil {
		return err
	}
	text, tokens := takePrompt(o)
	encoding := engine.EncodeOptions{AddSpecialTokens: field(o, "add_special_tokens", true)}
	if o.finish(unreadInRequest); *o.err != nil {
		return *o.err
	}

	j.Prompt = tokens
	if tokens == nil {
		if j.Prompt, err = s.engine.Encode(text, encoding); err != nil {
			return err
		}
	}
	// Nearer the end of the context the limit stays 0, the rest of it: a default must not get a request refused.
	if j.MaxTokens == 0 && len(j.Prompt)+defaultCompletionTokens <= s.info.MaxModelLen {
		j.MaxTokens = defaultCompletionTokens
	}
	return s.answer(c, j, completionFormat)
}

// takePrompt reads a string or a list of token ids, alone or as the one element of a list. tokens is nil for a string.
func takePrompt(o object) (text string, tokens tokenList) {
	read := func(data json.RawMessage) bool {
		if data[0] == '"' {
			tokens = nil
			return json.Unmarshal(data, &text) == nil
		}
		return json.Unmarshal(data, &tokens) == nil
	}
	isPrompt := func(data json.RawMessage) bool { return data[0] == '"' || data[0] == '[' }

	var list []json.RawMessage
	switch data := o.take("prompt"); {
	case data == nil:
		o.refuse("prompt", "is missing: give a string or a list of token ids")
	case read(data):
	case json.Unmarshal(data, &list) == nil && len(list) > 1 && isPrompt(list[0]):
		o.refuse("prompt", "holds %d prompts: send one in each request", len(list))
	case len(list) != 1 || !read(list[0]):
		o.refuse("prompt", "must be a string or a list of token ids from 0 to the vocabulary's size")
	}
	return text, tokens
}
