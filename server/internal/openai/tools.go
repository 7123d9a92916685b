package openai

import (
	"cmp"
	"encoding/json"

	"hunch/server/internal/turn"
	"hunch/server/internal/wire"
)

// takeFunctions checks a list of tools or of calls. It returns the list as it was written, for the template, and the
// first function's name. An empty list is none: templates ask only whether there is one.
func takeFunctions(o wire.Object, field string, check func(function wire.Object)) (list json.RawMessage, first string) {
	written := o.Take(field)
	o.EachObject(field, written, func(item wire.Object) {
		if item.Peek("type") != nil {
			requireType(item, "function")
		}
		function := item.Nested("function", item.Take("function"))
		name := wire.Required[string](function, "name")
		if name == "" {
			function.Refuse("name", "is empty")
		}
		check(function)
		list, first = json.RawMessage(written), cmp.Or(first, name)
	})
	return list, first
}

func checkTool(function wire.Object) {
	if wire.Field(function, "strict", false) {
		function.Refuse("strict", "is supported only as false: the arguments are not held to their schema")
	}
}

func checkCall(function wire.Object) {
	text, _ := function.Take("arguments").Text()
	switch arguments := []byte(text); {
	case text == "":
	case json.Valid(arguments):
		function.Count("arguments", arguments) // The template gets them parsed.
	default:
		function.Refuse("arguments", "must hold JSON")
	}
}

// takeToolChoice returns the form of the calls to look for, or nil if the model may make none.
func (d *Dialect) takeToolChoice(o wire.Object, hasTools bool) turn.Form {
	const name = "tool_choice"
	value := o.Take(name)
	choice, _ := value.Text()
	if value != nil && choice != "auto" && choice != "none" {
		o.Refuse(name, `is supported only as "auto" or "none": a call cannot be forced`)
	}
	if choice == "none" || !hasTools {
		return nil
	}
	if d.Calls == nil {
		o.Refuse("tools", `need a server that was started with --tool-call-parser, unless tool_choice is "none"`)
	}
	return d.Calls
}
