package openai

import (
	"iter"

	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// ReadTokenize reads a body of /tokenize into the input that either completion route would make of it.
func (d *Dialect) ReadTokenize(body []byte) (in job.Input, err error) {
	o, err := d.parse(body)
	if err != nil {
		return in, err
	}
	if o.Peek("messages") != nil {
		in.Chat, _ = takeChat(o)
	} else {
		in.Text = wire.Required[string](o, "prompt")
	}
	in.AddSpecialTokens = wire.Field(o, "add_special_tokens", in.Chat == nil)
	return in, o.Finish(unreadInTokenize)
}

// WriteTokens writes the reply of /tokenize.
func (d *Dialect) WriteTokens(out *wire.Encoder, tokens []int32) {
	out.Object(func() {
		out.Name("count").Int(len(tokens))
		out.Name("max_model_len").Int(d.Info.MaxModelLen)
		wire.Integers(out.Name("tokens"), tokens)
	})
}

// ReadDetokenize reads a body of /detokenize.
func (d *Dialect) ReadDetokenize(body []byte) ([]int32, error) {
	o, err := d.parse(body)
	if err != nil {
		return nil, err
	}
	o.Require("tokens")
	tokens := o.TokenIDs("tokens")
	return tokens, o.Finish(nil)
}

// WriteText writes the reply of /detokenize.
func WriteText(out *wire.Encoder, pieces iter.Seq[string]) {
	out.Object(func() { out.Name("prompt").Text(pieces) })
}
