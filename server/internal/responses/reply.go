package responses

import (
	"sort"
	"strings"
	"time"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// The statuses of a response. An item has all but the last.
const (
	inProgress = "in_progress"
	completed  = "completed"
	incomplete = "incomplete"
	failed     = "failed"
)

// reply is the [job.Reply] of /v1/responses.
type reply struct {
	*Dialect
	id      string
	created time.Time
	echo    []setting
	callees callees
	// remember adds its items to the recent ones.
	remember bool

	blocks job.Blocks
	items  []*item
	// events counts those that were sent.
	events int
}

// HeldBytes makes it a [job.Holder].
func (r *reply) HeldBytes() (size int) {
	for _, s := range r.echo {
		size += len(s.value)
	}
	for function := range r.callees {
		size += 2*len(function) + 100 // its names, and the map's part
	}
	return size
}

var fieldNames = map[string]string{"prompt": "input", "messages": "input", "max_tokens": "max_output_tokens"}

func (*reply) Refusal(err *engine.RequestError) error {
	if name, renamed := fieldNames[err.Field]; renamed {
		return wire.BadRequest(name, "%s", strings.ReplaceAll(err.Message, "max_tokens", "max_output_tokens"))
	}
	return err
}

func (r *reply) Whole(out *wire.Encoder, choices []job.Event, usage engine.Usage) {
	r.blocks.Add(choices[0], itemizer{r})
	r.finished(out, usage)
}

func (r *reply) Event(out *wire.Encoder, e job.Event) { r.blocks.Add(e, r.stream(out)) }

func (r *reply) End(out *wire.Encoder, usage engine.Usage) {
	r.stream(out).event("response."+r.status(), func() { r.finished(out.Name("response"), usage) })
}

func (r *reply) Fail(out *wire.Encoder, failure *wire.Error) {
	r.stream(out).event("response."+failed, func() {
		r.response(out.Name("response"), failed, func() {
			out.Name("error").Value(map[string]string{"code": "server_error", "message": failure.Message})
		})
	})
}

// status is that of a response whose output has finished.
func (r *reply) status() string { return r.items[len(r.items)-1].status }

func (r *reply) finished(out *wire.Encoder, u engine.Usage) {
	r.response(out, r.status(), func() {
		out.Name("error").Null()
		if out.Name("incomplete_details"); r.status() == incomplete {
			out.Value(map[string]string{"reason": "max_output_tokens"})
		} else {
			out.Null()
		}
		out.Name("usage").Object(func() {
			out.Name("input_tokens").Int(u.PromptTokens)
			out.Name("input_tokens_details").Object(func() {
				out.Name("cached_tokens").Int(u.CachedTokens)
				out.Name("cache_write_tokens").Int(0) // Caching costs nothing more.
			})
			out.Name("output_tokens").Int(u.CompletionTokens)
			out.Name("output_tokens_details").Value(map[string]int{"reasoning_tokens": r.reasoningTokens()})
			out.Name("total_tokens").Int(u.PromptTokens + u.CompletionTokens)
		})
	})
}

// reasoningTokens counts those up to the end of the reasoning's text. Events cannot tell: one may hold tokens of both
// the reasoning and the answer.
func (r *reply) reasoningTokens() int {
	var reasoning strings.Builder
	for _, item := range r.items {
		if item.Kind == job.Thought {
			reasoning.WriteString(item.Text())
		}
	}
	if reasoning.Len() == 0 {
		return 0
	}
	tokens := r.blocks.Tokens
	return sort.Search(len(tokens), func(count int) bool {
		text, _ := r.Engine.Decode(tokens[:count], engine.DecodeOptions{Continuation: true})
		return hasLines(text, reasoning.String())
	})
}

// hasLines allows other text between them, such as the headers of the messages that reasoning was joined from.
func hasLines(text, lines string) bool {
	last := strings.LastIndexByte(strings.TrimRight(lines, "\n"), '\n') + 1
	for line := range strings.SplitSeq(lines[:last], "\n") {
		var found bool
		if _, text, found = strings.Cut(text, line); !found {
			return false
		}
	}
	return strings.Contains(text, lines[last:])
}

func (r *reply) response(out *wire.Encoder, status string, outcome func()) {
	out.Object(func() {
		out.Name("id").String(r.id)
		out.Name("object").String("response")
		out.Name("created_at").Int(int(r.created.Unix()))
		out.Name("model").String(r.ModelNames[0])
		out.Name("status").String(status)
		wire.ListOf(out.Name("output"), r.items, func(it *item) { it.write(out) })
		outcome()
		for _, s := range r.echo {
			out.Name(s.name).Verbatim(s.value)
		}
	})
}
