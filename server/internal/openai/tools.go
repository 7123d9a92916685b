package openai

import (
	"encoding/json"

	"hunch/server/internal/job"
	"hunch/server/internal/turn"
	"hunch/server/internal/wire"
)

// eachFunction reads a list of tools or of calls. It returns the list as it was written, for the template. An empty
// list is none: templates ask only whether there is one.
func eachFunction(o wire.Object, field string, read func(item, function wire.Object)) (list json.RawMessage) {
	written := o.Take(field)
	o.EachObject(field, written, func(item wire.Object) {
		read(item, takeFunction(item))
		list = json.RawMessage(written)
	})
	return list
}

func takeFunction(item wire.Object) wire.Object {
	if item.Peek("type") != nil {
		requireType(item, "function")
	}
	return item.Nested("function", item.Take("function"))
}

func takeTools(o wire.Object) (tools []job.Tool, written json.RawMessage) {
	written = eachFunction(o, "tools", func(_, function wire.Object) {
		tool := job.Tool{
			Name: wire.Required[string](function, "name"), Strict: wire.Field(function, "strict", false),
			Parameters: function.Take("parameters"), Field: function.Path("parameters"),
		}
		if tool.Name == "" {
			function.Refuse("name", "is empty")
		}
		tools = append(tools, tool)
	})
	return tools, written
}

// takeCalls takes those of a message in the history.
func takeCalls(m wire.Object) json.RawMessage {
	var calls []turn.Call
	usable := true
	read := func(item, function wire.Object) {
		value := function.Take("arguments")
		arguments, isText := value.Text()
		if isText {
			usable = job.CountArguments(function, "arguments", arguments) && usable
		} else {
			arguments, usable = string(value), false
		}
		id, name := takeNote(item, "id"), takeNote(function, "name")
		calls = append(calls, turn.Call{ID: id, Name: name, Arguments: arguments})
	}
	written := eachFunction(m, "tool_calls", read)
	if older := m.Take("function_call"); older.IsObject() && written == nil {
		read(m, m.Nested("function_call", older))
		usable = false
	}
	if usable {
		return written
	}
	return job.CallsForTemplate(calls)
}

var toolChoices = map[string]job.ToolChoice{
	"auto": job.ChooseAuto, "none": job.ChooseNone, "required": job.ChooseRequired,
}

func takeToolChoice(o wire.Object, list []job.Tool) job.Tools {
	const name = "tool_choice"
	tools := job.Tools{List: list, OneCall: !wire.Field(o, "parallel_tool_calls", true)}
	value := o.Take(name)
	if value.IsObject() {
		function := takeFunction(o.Nested(name, value))
		tools.Choice, tools.Name = job.ChooseNamed, wire.Required[string](function, "name")
		return tools
	}
	word, _ := value.Text()
	choice, known := toolChoices[word]
	if tools.Choice = choice; value != nil && !known {
		o.Refuse(name, `must be "auto", "none", "required" or {"type": "function", "function": {"name": NAME}}`)
	}
	return tools
}
