package job

import (
	"bytes"
	"cmp"
	"encoding/json"

	"hunch/engine"
	"hunch/server/internal/turn"
	"hunch/server/internal/wire"
)

// Tools is all that a chat says of calls. The handler checks it, holds the model to it, and reads the calls.
type Tools struct {
	List   []Tool
	Choice ToolChoice
	// Name is that of the tool that ChooseNamed calls.
	Name string
	// OneCall forbids parallel calls.
	OneCall bool
}

// Tool is a function that the model may call. Its schema may refer to the body.
type Tool = turn.Tool

// ToolChoice says whether the model makes a call. Refusals name it "tool_choice".
type ToolChoice int

// The choices.
const (
	ChooseAuto     ToolChoice = iota // as the model likes
	ChooseNone                       // it sees the tools, and its text is not searched for calls
	ChooseRequired                   // one call or more, and nothing else
	ChooseNamed                      // one call of Tools.Name, and nothing else
)

// Answer is what a reply is held to, apart from its thinking and its calls.
type Answer struct {
	// Format is nil for free text. It may refer to the body.
	Format *engine.Format
	// Field is where the request has it, such as "text.format.schema". Refusals name it.
	Field string
}

// MaxDepth bounds the nesting of what a chat template is given.
const MaxDepth = 200

// ToolsForTemplate writes [engine.Chat.Tools], for a dialect that has another form than the template's.
func ToolsForTemplate(tools []Tool) json.RawMessage {
	return listForTemplate(tools, func(out *wire.Encoder, tool Tool) {
		out.Name("type").String("function")
		out.Name("function").Object(func() {
			out.Name("name").Verbatim(wire.Quote(tool.Name))
			out.Name("description").Verbatim(wire.Quote(tool.Description))
			// Templates take both for granted.
			if tool.Parameters == nil {
				tool.Parameters = []byte(`{"type":"object","properties":{}}`)
			}
			out.Name("parameters").Verbatim(tool.Parameters)
		})
	})
}

// CallsForTemplate writes [engine.Message.ToolCalls] from the ID, Name and Arguments of earlier calls. Arguments that
// are no JSON object become an empty one: a model wrote them once, and a refusal would end the conversation for good.
//
// Arguments that came inside a string must have been counted, with [CountArguments].
func CallsForTemplate(calls []turn.Call) json.RawMessage {
	return listForTemplate(calls, func(out *wire.Encoder, call turn.Call) {
		out.Name("id").Verbatim(wire.Quote(call.ID))
		out.Name("type").String("function")
		out.Name("function").Object(func() {
			out.Name("name").Verbatim(wire.Quote(call.Name))
			out.Name("arguments").Verbatim(wire.Quote(cmp.Or(string(usableArguments(call.Arguments)), "{}")))
		})
	})
}

// CountArguments holds a call's arguments, which came as the string in this field, against [wire.MaxValues]. It reports
// whether a template can be given them as they are.
func CountArguments(o wire.Object, name, arguments string) (usable bool) {
	value := usableArguments(arguments)
	o.Count(name, value)
	return value != nil
}

func usableArguments(text string) wire.Value {
	value := wire.Value(bytes.TrimSpace([]byte(text)))
	if !value.IsObject() || !json.Valid(value) || value.Depth() > MaxDepth {
		return nil
	}
	return value
}

// listForTemplate returns nil for an empty list: templates ask only whether there is one.
func listForTemplate[T any](items []T, members func(*wire.Encoder, T)) json.RawMessage {
	if len(items) == 0 {
		return nil
	}
	var text bytes.Buffer
	out := wire.NewEncoder(&text)
	wire.ListOf(out, items, func(item T) { out.Object(func() { members(out, item) }) })
	_ = out.Flush() // A buffer takes everything.
	return text.Bytes()
}
