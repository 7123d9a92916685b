package turn

import (
	"hunch/internal/grammar"
	"hunch/internal/grammar/schema"
)

// Plain is for a model whose own syntax is not known, and so only for calls that it must make. They are a list. With
// one tool there is one call, of nothing but its arguments: a model that was never taught the list seldom ends it.
//
//	[{"name": "f", "parameters": {...}}, ...]
var Plain = &Syntax{untagged: grammar.Sequence(), read: readPlain, group: plainGroup, arguments: schema.Parse}

func readPlain(r *reading) bool {
	if len(r.tools) > 1 {
		return r.readJSONList(true)
	}
	if !r.sees("{") {
		return false
	}
	for name := range r.tools {
		r.beginCall(name)
	}
	r.readJSONArguments()
	return true
}

func plainGroup(tools []callee, one bool) *grammar.Rule {
	if len(tools) > 1 {
		return listOf(jsonCall(tools, "parameters", grammar.Sequence()), one)
	}
	return tools[0].arguments
}
