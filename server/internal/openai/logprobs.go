package openai

import (
	"slices"
	"strconv"
	"strings"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// leastLogprob stands for minus infinity, which JSON lacks.
const leastLogprob = -9999

func finite(logprob float64) float64 {
	if logprob > leastLogprob {
		return logprob
	}
	return leastLogprob
}

// spell returns a token's text, with U+FFFD for part of a character.
func (d *Dialect) spell(token int32) string {
	if !d.Info.HasTokenizer {
		return "token_id:" + strconv.Itoa(int(token))
	}
	return strings.ToValidUTF8(string(d.Engine.TokenBytes(token)), "\uFFFD")
}

// logprobs writes null unless they are asked for: OpenAI's schema requires the key.
func (c *chat) logprobs(out *wire.Encoder, positions []engine.Logprobs) {
	if len(positions) == 0 {
		out.Null()
		return
	}
	members := func(t engine.TokenLogprob) {
		out.Name("token").String(c.spell(t.Token))
		out.Name("logprob").Float(finite(t.Logprob))
		// The bytes are raw, so a client can join the parts of a character that token has to replace.
		wire.Integers(out.Name("bytes"), c.Engine.TokenBytes(t.Token))
	}
	alternative := func(t engine.TokenLogprob) { out.Object(func() { members(t) }) }
	position := func(p engine.Logprobs) {
		out.Object(func() {
			members(p.TokenLogprob)
			wire.ListOf(out.Name("top_logprobs"), p.Top, alternative)
		})
	}
	out.Object(func() { wire.ListOf(out.Name("content"), positions, position) })
}

// promptLogprobs writes that member, if it is asked for, in vLLM's form: for each token of the prompt, null or the
// tokens by their ids.
func (r *reply) promptLogprobs(out *wire.Encoder, e job.Event) {
	if r.promptAlternatives == nil {
		return
	}
	member := func(t engine.TokenLogprob, rank int) {
		out.Name(strconv.Itoa(int(t.Token))).Object(func() {
			out.Name("logprob").Float(finite(t.Logprob))
			out.Name("rank").Int(rank)
			out.Name("decoded_token").String(r.spell(t.Token))
		})
	}
	position := func(p engine.Logprobs) {
		out.Object(func() {
			top := p.Top[:*r.promptAlternatives]
			if !slices.ContainsFunc(top, func(t engine.TokenLogprob) bool { return t.Token == p.Token }) {
				member(p.TokenLogprob, p.Rank)
			}
			for i, other := range top {
				member(other, i+1)
			}
		})
	}
	out.Name("prompt_logprobs").List(func() {
		out.Null()
		wire.Each(out, e.PromptLogprobs, position)
	})
}
