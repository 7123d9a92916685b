package responses

import (
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// stream is the [job.BlockWriter] that also sends the items as events.
type stream struct {
	itemizer
	out *wire.Encoder
}

// stream opens one, unless it is open.
func (r *reply) stream(out *wire.Encoder) stream {
	s := stream{itemizer{r}, out}
	if r.events == 0 {
		for _, kind := range []string{"response.created", "response.in_progress"} {
			s.event(kind, func() { r.response(out.Name("response"), inProgress, func() {}) })
		}
	}
	return s
}

func (s stream) Begin(b *job.Block) {
	s.itemizer.Begin(b)
	it := s.items[b.Index]
	s.itemEvent("response.output_item.added", it)
	s.partEvent("response.content_part.added", it)
}

// Grow holds back a custom tool's text, which is inside JSON until that is complete.
func (s stream) Grow(b *job.Block, text string) {
	if it := s.items[b.Index]; it.item != "custom_tool_call" {
		s.textEvent(".delta", it, "delta", text)
	}
}

func (s stream) End(b *job.Block) {
	s.itemizer.End(b)
	it := s.items[b.Index]
	if it.item == "custom_tool_call" {
		s.textEvent(".delta", it, "delta", it.text())
	}
	s.textEvent(".done", it, spellings[it.item].member, it.text())
	s.partEvent("response.content_part.done", it)
	s.itemEvent("response.output_item.done", it)
}

func (s stream) itemEvent(kind string, it *item) {
	s.event(kind, func() {
		s.out.Name("output_index").Int(it.Index)
		it.write(s.out.Name("item"))
	})
}

func (s stream) partEvent(kind string, it *item) {
	if spellings[it.item].part != "" {
		s.eventWithin(kind, it, func() { it.writePart(s.out.Name("part")) })
	}
}

func (s stream) textEvent(suffix string, it *item, member, text string) {
	kind := spellings[it.item].events
	if kind == "" {
		return
	}
	s.eventWithin(kind+suffix, it, func() {
		if s.out.Name(member).String(text); it.Kind == job.Text {
			s.out.Name("logprobs").List(func() {})
		}
	})
}

func (s stream) eventWithin(kind string, it *item, members func()) {
	s.event(kind, func() {
		s.out.Name("item_id").String(it.id)
		s.out.Name("output_index").Int(it.Index)
		if spellings[it.item].part != "" {
			s.out.Name("content_index").Int(0)
		}
		members()
	})
}

func (s stream) event(kind string, members func()) {
	s.out.TypedEvent(kind, func() {
		s.out.Name("sequence_number").Int(s.events)
		members()
	})
	s.events++
}
