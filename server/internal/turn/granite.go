package turn

import (
	"slices"
	"strings"

	"hunch/internal/grammar"
	"hunch/internal/grammar/schema"
)

const graniteCalls = "<|tool_call|>"

// Granite is the syntax of Granite 3: a list after either of two tags, the second of which is ordinary text. At the
// start of the answer it needs neither.
//
//	<|tool_call|>[{"name": "f", "arguments": {...}}, ...]
//	<tool_call>[{"name": "f", "arguments": {...}}, ...]
var Granite = &Syntax{
	openings: []string{graniteCalls, callOpen}, tags: []string{graniteCalls, callOpen},
	untagged: spaced(graniteStart...),
	read:     readGranite, group: graniteGroup, arguments: schema.Parse,
}

// graniteStart is what a grammar takes for the start of a list without a tag.
var graniteStart = []string{"[", "{", `"name"`}

func readGranite(r *reading) bool {
	if slices.ContainsFunc(r.syntax.openings, r.follows) {
		return r.readJSONList(true)
	}
	return (!r.callsHeld || r.ahead(func() bool { return r.words(graniteStart...) })) && r.readJSONList(false)
}

func graniteGroup(tools []callee, one bool) *grammar.Rule {
	return grammar.Sequence(pad, listOf(jsonCall(tools, "arguments", grammar.Sequence()), one))
}

// WriteGranite spells whole calls as the model would have, for a history whose template leaves them out.
func WriteGranite(calls []Call) string {
	written := make([]string, len(calls))
	for i, call := range calls {
		written[i] = `{"name": ` + quoted(call.Name) + `, "arguments": ` + call.Arguments + "}"
	}
	return graniteCalls + "[" + strings.Join(written, ", ") + "]"
}
