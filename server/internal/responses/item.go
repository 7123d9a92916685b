package responses

import (
	"bytes"
	"crypto/rand"

	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// item is one of a response's output.
type item struct {
	*job.Block
	// callee.item is its type, whatever that is.
	callee
	id, status string
}

// A spelling is how a type of item is written.
type spelling struct {
	idPrefix string
	// events begins the types of the events that carry its text, and member is where that text goes.
	events, member string
	// part, if set, is the type of the one part of its content, which then has the text.
	part string
}

var spellings = map[string]spelling{
	"reasoning":        {"rs_", "response.reasoning_text", "text", "reasoning_text"},
	"message":          {"msg_", "response.output_text", "text", "output_text"},
	"function_call":    {"fc_", "response.function_call_arguments", "arguments", ""},
	"custom_tool_call": {"ctc_", "response.custom_tool_call_input", "input", ""},
	"tool_search_call": {"tsc_", "", "arguments", ""},
}

func (it *item) text() string {
	if it.item == "custom_tool_call" {
		return unwrapInput(it.Text())
	}
	return it.Text()
}

func (it *item) write(out *wire.Encoder) {
	out.Typed(it.item, func() {
		out.Name("id").String(it.id)
		out.Name("status").String(it.status)
		switch it.Kind {
		case job.Thought:
			out.Name("summary").List(func() {})
			it.writeContent(out)
		case job.Text:
			out.Name("role").String("assistant")
			it.writeContent(out)
		case job.Call:
			it.writeCall(out)
		}
	})
}

// writeContent leaves out the part of an item that has just begun: clients add it at its own event.
func (it *item) writeContent(out *wire.Encoder) {
	out.Name("content").List(func() {
		if it.status != inProgress || it.Text() != "" {
			it.writePart(out)
		}
	})
}

func (it *item) writePart(out *wire.Encoder) {
	out.Typed(spellings[it.item].part, func() {
		out.Name("text").String(it.Text())
		if it.Kind == job.Text {
			out.Name("annotations").List(func() {})
			out.Name("logprobs").List(func() {})
		}
	})
}

func (it *item) writeCall(out *wire.Encoder) {
	out.Name("call_id").String(it.CallID)
	if it.item == "tool_search_call" {
		out.Name("execution").String("client")
		out.Name("arguments").Value(it.Arguments())
		return
	}
	if it.namespace != "" {
		out.Name("namespace").String(it.namespace)
	}
	out.Name("name").String(it.name)
	out.Name(spellings[it.item].member).String(it.text())
}

// itemizer is the [job.BlockWriter] that makes a reply's items.
type itemizer struct{ *reply }

func (w itemizer) Begin(b *job.Block) {
	it := &item{Block: b, status: inProgress}
	switch c, known := w.callees[b.Name]; {
	case b.Kind == job.Thought:
		it.item = "reasoning"
	case b.Kind == job.Text:
		it.item = "message"
	case known:
		it.callee = c
	default: // The client can tell the model that there is no such tool.
		it.callee = callee{item: "function_call", name: b.Name}
	}
	it.id = spellings[it.item].idPrefix + rand.Text()
	w.items = append(w.items, it)
}

func (itemizer) Grow(*job.Block, string) {}

func (w itemizer) End(b *job.Block) {
	it := w.items[b.Index]
	if it.status = completed; b.Cut {
		it.status = incomplete
	}
	if w.remember {
		var text bytes.Buffer
		out := wire.NewEncoder(&text)
		it.write(out)
		_ = out.Flush() // A buffer takes everything.
		w.recent.add(it.id, text.Bytes())
	}
}
