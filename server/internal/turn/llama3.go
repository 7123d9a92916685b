package turn

import (
	"hunch/internal/grammar"
	"hunch/internal/grammar/schema"
)

const pythonTag = "<|python_tag|>"

// Llama3 is the JSON syntax of Llama 3.1 and later: one or more of these, with semicolons between. They start the
// answer, or follow <|python_tag|>.
//
//	{"name": "f", "parameters": {...}}
var Llama3 = &Syntax{
	openings: []string{pythonTag}, tags: []string{pythonTag}, untagged: llama3Start,
	read: readLlama3, group: llama3Group, arguments: schema.Parse,
}

func readLlama3(r *reading) (begun bool) {
	for r.try(func() bool { return (!r.callsHeld || r.seesLlama3Start()) && r.readJSONCall(false) }) {
		begun = true
		r.span(";" + space)
	}
	return begun
}

// llama3Start is what a grammar takes for the start of a call. Where none is in force, the members can be in any order.
var llama3Start = grammar.Sequence(
	spaced("{"), grammar.Optional(spaced(`"type"`, ":", `"function"`, ",")), spaced(`"name"`),
)

func (r *reading) seesLlama3Start() bool {
	return r.ahead(func() bool {
		return r.words("{", `"name"`) || r.words("{", `"type"`, ":", `"function"`, ",", `"name"`)
	})
}

func llama3Group(tools []callee, one bool) *grammar.Rule {
	kind := grammar.Optional(grammar.Sequence(grammar.Text(`"type":`), blank, grammar.Text(`"function",`), jsonGap))
	return several(jsonCall(tools, "parameters", kind), grammar.Sequence(grammar.Text(";"), pad), one)
}
