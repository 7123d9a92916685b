package turn

import (
	"hunch/internal/grammar"
	"hunch/internal/grammar/schema"
)

const callOpen, callClose = "<tool_call>", "</tool_call>"

// Hermes is the syntax of Qwen and the Hermes models: any number of these, among other text.
//
//	<tool_call>{"name": "f", "arguments": {...}}</tool_call>
var Hermes = &Syntax{
	openings: []string{callOpen}, tags: []string{callOpen, callClose}, repeats: true,
	read: readHermes, group: hermesGroup, arguments: schema.Parse,
}

// readHermes lets the JSON say where the call ends, since a string in it may hold the closing tag.
func readHermes(r *reading) bool {
	if !r.readJSONCall(true) {
		return false
	}
	r.try(func() bool {
		r.span("}" + space) // Models often write a brace too many.
		return r.closing(callClose)
	})
	return true
}

func hermesGroup(tools []callee, _ bool) *grammar.Rule {
	return grammar.Sequence(pad, jsonCall(tools, "arguments", grammar.Sequence()), pad, grammar.Tag(callClose))
}
