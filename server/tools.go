package server

import (
	"encoding/json"
	"strings"

	"hunch/engine"
	"hunch/internal/turn"
)

// ToolCallFormat is the way that a model writes its tool calls.
type ToolCallFormat int

// The formats. Under NoToolCalls a request that lets the model call a tool is refused.
const (
	NoToolCalls ToolCallFormat = iota
	Hermes                     // JSON in <tool_call> tags, as Qwen writes it
	Llama3JSON                 // a turn of bare JSON
)

var callForms = map[ToolCallFormat]turn.Form{Hermes: turn.Hermes{}, Llama3JSON: turn.Llama3{}}

// takeFunctions checks a list of tools or of calls, and returns it as it was written, for the template. An empty list
// is none: templates ask only whether there is one.
func takeFunctions(o object, name string, check func(function object)) json.RawMessage {
	written := o.fields[name]
	list := field[[]json.RawMessage](o, name, nil)
	o.eachObject(name, list, func(item object) {
		if item.has("type") {
			requireType(item, "function")
		}
		function := item.nested("function", item.take("function"))
		if required[string](function, "name") == "" {
			function.refuse("name", "is empty")
		}
		check(function)
	})
	if len(list) == 0 {
		return nil
	}
	return written
}

func takeTools(o object) json.RawMessage {
	return takeFunctions(o, "tools", func(function object) {
		if field(function, "strict", false) {
			function.refuse("strict", "is supported only as false: the arguments are not held to their schema")
		}
	})
}

func takeToolCalls(m object) json.RawMessage {
	return takeFunctions(m, "tool_calls", func(function object) {
		var arguments string
		isText := json.Unmarshal(function.take("arguments"), &arguments) == nil
		if isText && arguments != "" && !json.Valid([]byte(arguments)) {
			function.refuse("arguments", "must hold JSON")
		}
	})
}

// takeToolChoice returns the form of the calls to look for, or nil if the model may make none.
func (s *server) takeToolChoice(o object, chat engine.Chat) turn.Form {
	const name = "tool_choice"
	choice := "auto"
	data := o.take(name)
	if data != nil && (json.Unmarshal(data, &choice) != nil || choice != "auto" && choice != "none") {
		o.refuse(name, `is supported only as "auto" or "none": a call cannot be forced`)
	}
	if choice == "none" || chat.Tools == nil {
		return nil
	}
	form := callForms[s.options.ToolCalls]
	if form == nil {
		o.refuse("tools", `need a server that was started with --tool-call-parser, unless tool_choice is "none"`)
	}
	return form
}

// checkToolsAreShown catches a template that knows nothing of tools, under which the model would never hear of them.
func checkToolsAreShown(o object, tools json.RawMessage, prompt string) {
	var list []struct{ Function struct{ Name string } }
	if json.Unmarshal(tools, &list) == nil && !strings.Contains(prompt, list[0].Function.Name) {
		o.refuse("tools", "are left out by this model's chat template: the server needs another --chat-template")
	}
}
