package turn

import (
	"hunch/internal/grammar"
	"hunch/internal/grammar/schema"
)

const (
	mistralCalls, mistralID, mistralArguments = "[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"

	mistralName     word = "[{" + space
	mistralIDLength      = 9
)

// Mistral has two generations. Up to version 7 of the tokenizer the calls are one list, and later each has a tag.
//
//	[TOOL_CALLS][{"name": "f", "arguments": {...}}, ...]
//	[TOOL_CALLS]f[ARGS]{...}[TOOL_CALLS]g[CALL_ID]a1b2c3d4e[ARGS]{...}
var Mistral = &Syntax{
	openings: []string{mistralCalls}, tags: []string{mistralCalls, mistralID, mistralArguments}, repeats: true,
	name: mistralName, idLength: mistralIDLength,
	read: readMistral, group: mistralGroup, arguments: schema.Parse,
}

func readMistral(r *reading) bool {
	if r.readJSONList(true) {
		return true
	}
	r.span(space)
	name := mistralName.read(r)
	if r.take(mistralID) {
		mistralName.read(r) // The model's ids repeat, so a call gets one of ours.
	}
	r.take(mistralArguments)
	if r.span(space); !r.callable(name) || !r.sees("{") {
		return false
	}
	r.beginCall(name)
	r.readJSONArguments()
	return true
}

func mistralGroup(tools []callee, one bool) *grammar.Rule {
	idChar := grammar.Chars('0', '9', 'A', 'Z', 'a', 'z')
	id := grammar.Sequence(grammar.Tag(mistralID), grammar.Repeat(idChar, mistralIDLength, mistralIDLength))
	tagged := anyOf(tools, func(tool callee) *grammar.Rule {
		return grammar.Sequence(
			grammar.Text(tool.name), grammar.Optional(id), grammar.Tag(mistralArguments), tool.arguments)
	})
	list := listOf(jsonCall(tools, "arguments", grammar.Sequence()), one)
	return grammar.Sequence(blank, grammar.Choice(list, tagged))
}
