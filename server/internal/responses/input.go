package responses

import (
	"cmp"
	"strings"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/turn"
	"hunch/server/internal/wire"
)

// maxRecalledBytes bounds the items that one request refers to, since a few bytes of its body can stand for a long one.
const maxRecalledBytes = 4 << 20

// history reads a request's input. That is the client's record, so keys that mean nothing here are passed over.
type history struct {
	*job.Conversation
	// tools grows with those that items bring.
	tools    toolset
	recent   *recent
	recalled int
}

func (h *history) take(o wire.Object) *engine.Chat {
	h.Say("system", wire.Field(o, "instructions", ""))
	switch input := o.Take("input"); {
	case input.IsString():
		text, _ := input.Text()
		h.Say("user", text)
	case input.IsList():
		o.EachObject("input", input, h.takeItem)
	default:
		o.Refuse("input", "must be a string or a list of items")
	}
	chat := h.Chat(o, h.tools.list)
	if chat.Messages == nil {
		o.Refuse("input", "is empty: give at least one message")
	}
	return chat
}

func (h *history) takeItem(item wire.Object) {
	implied := "message"
	if item.Peek("role") == nil && item.Peek("id") != nil {
		implied = "item_reference"
	}
	switch kind := wire.Field(item, "type", implied); kind {
	case "message":
		h.Say(takeRole(item), job.TakeText(item, "content", takePart))
	case "reasoning":
		h.Think(cmp.Or(job.TakeText(item, "content", takePart), job.TakeText(item, "summary", takePart)))
	case "function_call":
		arguments := wire.Field(item, "arguments", "")
		job.CountArguments(item, "arguments", arguments)
		h.call(item, takeName(item), arguments)
	case "custom_tool_call":
		h.call(item, takeName(item), wrapInput(wire.Field(item, "input", "")))
	case "tool_search_call":
		h.call(item, searchName, string(item.Take("arguments")))
	case "function_call_output", "custom_tool_call_output":
		h.Result(wire.Field(item, "call_id", ""), job.TakeText(item, "output", takePart))
	case "tool_search_output":
		h.Result(wire.Field(item, "call_id", ""), strings.Join(h.tools.take(item), "\n"))
	case "additional_tools":
		h.tools.take(item)
	case "item_reference":
		h.recall(item)
	default:
		item.Refuse("type", "is %.40q, which is not supported: the history can hold messages, reasoning, and the "+
			"calls and outputs of the client's own tools", kind)
	}
}

func (h *history) call(item wire.Object, name, arguments string) {
	h.Call(turn.Call{ID: wire.Field(item, "call_id", ""), Name: name, Arguments: arguments})
}

func (h *history) recall(reference wire.Object) {
	item := h.recent.find(wire.Required[string](reference, "id"))
	switch h.recalled += len(item); {
	case item == nil:
		reference.Refuse("id", "refers to an item that this server does not have: set store to false, so that the "+
			"client sends its items whole")
	case h.recalled > maxRecalledBytes:
		reference.Refuse("id", "takes the request over the limit of %d MiB of items by reference: send them whole",
			maxRecalledBytes>>20)
	default:
		h.takeItem(reference.Nested("id", item))
	}
}

func takeRole(message wire.Object) string {
	role := wire.Field(message, "role", "")
	switch role {
	case "system", "user", "assistant":
	case "developer": // Templates do not know it.
		role = "system"
	default:
		message.Refuse("role", "is %.40q: use system, developer, user or assistant", role)
	}
	return role
}

func takePart(part wire.Object) string {
	switch kind := wire.Field(part, "type", ""); kind {
	case "input_text", "output_text", "text", "reasoning_text", "summary_text":
		return wire.Required[string](part, "text")
	case "refusal":
		return wire.Required[string](part, "refusal")
	default:
		part.Refuse("type", "is %.40q, which is not supported: the model reads only text", kind)
		return ""
	}
}
