package openai

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// position is a token of a completion, as its log-probabilities show it.
type position struct {
	// logprobs is nil for a prompt's first token.
	logprobs *engine.Logprobs
	// text is what the token completes, and offset counts the characters before that in the choice's text. A special
	// token that the text leaves out is spelt all the same, and takes up none of it.
	text   string
	offset int
	// before is the start of a character that earlier tokens left incomplete.
	before string
}

// place is how far a choice has come.
type place struct {
	// spelt counts the characters of its tokens, and sent those of its text, which lags while a stop string may begin.
	spelt, sent int
	incomplete  string
	// waiting are the positions past the text that was sent. If a stop string cuts that short, they stand at its end.
	waiting []position
}

// complete returns the characters that some bytes make, and the start of one that they end in.
func complete(bytes string, last bool) (text, incomplete string) {
	if utf8.ValidString(bytes) {
		return bytes, ""
	}
	out := make([]byte, len(bytes)*utf8.RuneLen(utf8.RuneError))
	written, read, _ := unicode.UTF8.NewDecoder().Transform(out, []byte(bytes), last) // It stops at such a start.
	return string(out[:written]), bytes[read:]
}

func (c *completion) isSpecial(token int32) bool {
	text, err := c.Engine.Decode([]int32{token}, engine.DecodeOptions{Continuation: true})
	return err == nil && text == ""
}

// next spells a token at a place, but leaves the counting of its characters to the caller.
func (c *completion) next(at *place, token int32, last bool) (p position, special bool) {
	p = position{offset: at.spelt, before: at.incomplete}
	if special = c.isSpecial(token); special || !c.Info.HasTokenizer {
		p.text = c.spell(token)
	} else {
		p.text, at.incomplete = complete(at.incomplete+string(c.Engine.TokenBytes(token)), last)
	}
	return p, special
}

// echoed returns a prompt's text and its positions. The text is as it was sent, unless the tokens spell another, as
// they do if the tokenizer normalizes it.
func (c *completion) echoed(e job.Event) (text string, positions []position) {
	text = e.Prompt.Text
	positions, fits := c.align(e, text)
	if !fits {
		// It cannot fail: there is a tokenizer, and the engine has checked these ids.
		text, _ = c.Engine.Decode(e.Prompt.Tokens, engine.DecodeOptions{KeepSpecialTokens: c.keepSpecialTokens})
		positions, _ = c.align(e, text)
	}
	return text, positions
}

// align finds a prompt's tokens in a text, which may lack special ones, and a space that the tokenizer has added.
func (c *completion) align(e job.Event, text string) (positions []position, fits bool) {
	var at place
	fits = text != ""
	for i, token := range e.Prompt.Tokens {
		p, special := c.next(&at, token, i == len(e.Prompt.Tokens)-1)
		if i > 0 {
			p.logprobs = &e.PromptLogprobs[i-1]
		}
		if !special && !strings.HasPrefix(text, p.text) {
			p.text = strings.TrimPrefix(p.text, " ")
		}
		rest, found := strings.CutPrefix(text, p.text)
		if found {
			at.spelt += utf8.RuneCountInString(p.text)
		}
		text, fits, positions = rest, fits && (found || special), append(positions, p)
	}
	return positions, fits && text == ""
}

// advance returns the positions that an event's text settles.
func (c *completion) advance(at *place, e job.Event) (settled []position) {
	for i := range e.Logprobs {
		p, special := c.next(at, e.Logprobs[i].Token, e.Finish != "" && i == len(e.Logprobs)-1)
		if !special || c.keepSpecialTokens {
			at.spelt += utf8.RuneCountInString(p.text)
		}
		p.logprobs = &e.Logprobs[i]
		at.waiting = append(at.waiting, p)
	}
	at.sent += utf8.RuneCountInString(e.Content)
	if !c.Info.HasTokenizer {
		at.sent = at.spelt // The ids stand for the text.
	}
	for len(at.waiting) > 0 && (e.Finish != "" || at.waiting[0].offset <= at.sent) {
		p := at.waiting[0]
		p.offset = min(p.offset, at.sent)
		settled, at.waiting = append(settled, p), at.waiting[1:]
	}
	return settled
}

// textWithLogprobs writes both members. The second has four lists, with an element for each token in each.
func (c *completion) textWithLogprobs(out *wire.Encoder, e job.Event) {
	at, prompt := &c.places[e.Choice], ""
	var positions []position
	if c.echo && e.First {
		prompt, positions = c.echoed(e)
		at.spelt = utf8.RuneCountInString(prompt)
		at.sent = at.spelt
	}
	positions = append(positions, c.advance(at, e)...)
	scored := func(write func(position)) func(position) {
		return func(p position) {
			if p.logprobs == nil {
				out.Null()
			} else {
				write(p)
			}
		}
	}
	out.Name("text").String(prompt + e.Content)
	out.Name("logprobs").Object(func() {
		list := func(name string, write func(position)) { wire.ListOf(out.Name(name), positions, write) }
		list("tokens", func(p position) { out.String(p.text) })
		list("token_logprobs", scored(func(p position) { out.Float(finite(p.logprobs.Logprob)) }))
		list("top_logprobs", scored(func(p position) { out.Value(c.bySpelling(p)) }))
		list("text_offset", func(p position) { out.Int(p.offset) })
	})
}

// bySpelling holds a token and its alternatives. Parts of characters can share a spelling. It then goes to the token
// that stands there, or else to the likeliest.
func (c *completion) bySpelling(p position) map[string]float64 {
	top := map[string]float64{p.text: finite(p.logprobs.Logprob)}
	for _, other := range p.logprobs.Top[:*c.alternatives] {
		if other.Token == p.logprobs.Token {
			continue
		}
		spelt, _ := c.next(&place{incomplete: p.before}, other.Token, false)
		if _, taken := top[spelt.text]; !taken {
			top[spelt.text] = finite(other.Logprob)
		}
	}
	return top
}
