package openai

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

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

// logprobs writes four lists, with an element for each token in each.
func (c *completion) logprobs(out *wire.Encoder, e job.Event) {
	if c.alternatives == nil {
		out.Null()
		return
	}
	// A prompt's first token has no log-probability, and so is written apart.
	list := func(name string, first func(token int32), write func(engine.Logprobs)) {
		out.Name(name).List(func() {
			if c.echo && e.First {
				first(e.Prompt.Tokens[0])
				wire.Each(out, e.PromptLogprobs, write)
			}
			wire.Each(out, e.Logprobs, write)
		})
	}
	null := func(int32) { out.Null() }
	text := func(token int32) { out.String(c.spell(token)) }
	offset := func(token int32) { // It counts the characters of the tokens before.
		out.Int(c.offsets[e.Choice])
		c.offsets[e.Choice] += utf8.RuneCountInString(c.spell(token))
	}
	out.Object(func() {
		list("tokens", text, func(p engine.Logprobs) { text(p.Token) })
		list("token_logprobs", null, func(p engine.Logprobs) { out.Float(finite(p.Logprob)) })
		list("top_logprobs", null, func(p engine.Logprobs) { out.Value(c.bySpelling(p)) })
		list("text_offset", offset, func(p engine.Logprobs) { offset(p.Token) })
	})
}

// bySpelling holds a token and its alternatives. Parts of characters share a spelling, which goes to the likeliest.
func (c *completion) bySpelling(p engine.Logprobs) map[string]float64 {
	top := map[string]float64{c.spell(p.Token): finite(p.Logprob)}
	for _, other := range p.Top[:*c.alternatives] {
		spelling, logprob := c.spell(other.Token), finite(other.Logprob)
		if best, taken := top[spelling]; !taken || logprob > best {
			top[spelling] = logprob
		}
	}
	return top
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
