package anthropic

import (
	"strings"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// signature is that of every thinking block. Nothing checks it, but clients drop a block that has none.
const signature = "unsigned"

// reply is the [job.Reply] of /v1/messages.
type reply struct {
	Dialect
	id        string
	maxTokens int
	stops     []string

	blocks job.Blocks
	// reason and sequence say why the output ended. They are nil until then, and sequence unless it is the reason.
	reason, sequence *string
}

// Refusal has the words on which Claude Code shortens its history.
func (*reply) Refusal(err *engine.RequestError) error {
	if strings.Contains(err.Message, "maximum context length") {
		return wire.BadRequest("messages", "prompt is too long: %s", err.Message)
	}
	return err
}

func (r *reply) Whole(out *wire.Encoder, choices []job.Event, usage engine.Usage) {
	r.add(choices[0], job.Unheard{})
	r.message(out, usage)
}

func (r *reply) Event(out *wire.Encoder, e job.Event) {
	if e.First {
		usage := e.Usage
		usage.CompletionTokens = 0 // They are counted at the end.
		out.TypedEvent("message_start", func() { r.message(out.Name("message"), usage) })
	}
	r.add(e, stream{out})
}

func (r *reply) End(out *wire.Encoder, usage engine.Usage) {
	out.TypedEvent("message_delta", func() {
		out.Name("delta").Object(func() { r.ending(out) })
		writeUsage(out, usage)
	})
	out.TypedEvent("message_stop", func() {})
}

func (*reply) Fail(out *wire.Encoder, failure *wire.Error) {
	out.TypedEvent("error", func() { writeFailure(out, failure) })
}

func (r *reply) add(e job.Event, w job.BlockWriter) {
	if r.blocks.Add(e, w); e.Finish == "" {
		return
	}
	switch u, stop := e.Usage, r.completedStop(); {
	case e.Finish == engine.FinishLength && u.CompletionTokens < r.maxTokens &&
		u.PromptTokens+u.CompletionTokens == r.Info.MaxModelLen:
		r.reason = new("model_context_window_exceeded")
	case e.Finish == engine.FinishLength:
		r.reason = new("max_tokens")
	case stop != "":
		r.reason, r.sequence = new("stop_sequence"), &stop
	case e.Called:
		r.reason = new("tool_use")
	default:
		r.reason = new("end_turn")
	}
}

// completedStop returns the stop string that the output's last token completed first, if it completed any.
func (r *reply) completedStop() (first string) {
	if len(r.stops) == 0 {
		return ""
	}
	tokens, options := r.blocks.Tokens, engine.DecodeOptions{Continuation: true}
	before, _ := r.Engine.Decode(tokens[:len(tokens)-1], options)
	text, _ := r.Engine.Decode(tokens, options)
	for end := len(strings.TrimRight(before, "\uFFFD")) + 1; end <= len(text) && first == ""; end++ {
		for _, stop := range r.stops {
			if len(stop) > len(first) && strings.HasSuffix(text[:end], stop) {
				first = stop
			}
		}
	}
	return first
}

func (r *reply) message(out *wire.Encoder, usage engine.Usage) {
	out.Typed("message", func() {
		out.Name("id").String(r.id)
		out.Name("role").String("assistant")
		out.Name("model").String(r.ModelNames[0])
		wire.ListOf(out.Name("content"), r.blocks.All, func(b *job.Block) { writeBlock(out, b) })
		r.ending(out)
		writeUsage(out, usage)
	})
}

func (r *reply) ending(out *wire.Encoder) {
	out.Name("stop_reason").Value(r.reason)
	out.Name("stop_sequence").Value(r.sequence)
}

// writeUsage divides the prompt, which in this API is the sum of three counts. Caching it costs nothing more.
func writeUsage(out *wire.Encoder, u engine.Usage) {
	out.Name("usage").Object(func() {
		out.Name("input_tokens").Int(u.PromptTokens - u.CachedTokens)
		out.Name("cache_read_input_tokens").Int(u.CachedTokens)
		out.Name("cache_creation_input_tokens").Int(0)
		out.Name("output_tokens").Int(u.CompletionTokens)
	})
}

// spellings names each kind of block, its delta, and the member that has the text of either.
var spellings = [...]struct{ block, delta, text string }{
	job.Thought: {"thinking", "thinking_delta", "thinking"},
	job.Text:    {"text", "text_delta", "text"},
	job.Call:    {"tool_use", "input_json_delta", "partial_json"},
}

func writeBlock(out *wire.Encoder, b *job.Block) {
	out.Typed(spellings[b.Kind].block, func() {
		if b.Kind == job.Call {
			out.Name("id").String(b.CallID)
			out.Name("name").String(b.Name)
			out.Name("input").Value(b.Arguments())
			return
		}
		out.Name(spellings[b.Kind].text).String(b.Text())
		if b.Kind == job.Thought {
			out.Name("signature").String(signature)
		}
	})
}

// stream writes blocks as events.
type stream struct{ out *wire.Encoder }

func (s stream) Begin(b *job.Block) {
	s.event("content_block_start", b, func() { writeBlock(s.out.Name("content_block"), b) })
}

func (s stream) Grow(b *job.Block, text string) {
	s.delta(b, spellings[b.Kind].delta, spellings[b.Kind].text, text)
}

func (s stream) End(b *job.Block) {
	if b.Kind == job.Thought {
		s.delta(b, "signature_delta", "signature", signature)
	}
	s.event("content_block_stop", b, func() {})
}

func (s stream) delta(b *job.Block, kind, name, text string) {
	s.event("content_block_delta", b, func() {
		s.out.Name("delta").Typed(kind, func() { s.out.Name(name).String(text) })
	})
}

func (s stream) event(kind string, b *job.Block, members func()) {
	s.out.TypedEvent(kind, func() {
		s.out.Name("index").Int(b.Index)
		members()
	})
}
