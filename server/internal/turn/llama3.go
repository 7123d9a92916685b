package turn

import "hunch/internal/grammar"

const pythonTag = "<|python_tag|>"

// Llama3 is the JSON syntax of Llama 3.1 and later: one or more of these, with semicolons between. They start the
// answer, or follow <|python_tag|>.
//
//	{"name": "f", "parameters": {...}}
var Llama3 = &Syntax{opening: pythonTag, tags: []string{pythonTag}, untagged: llama3Start, read: readLlama3}

func readLlama3(r *reading, _ bool) (begun bool) {
	for r.try(func() bool { return (!r.callsHeld || r.seesLlama3Start()) && r.readJSONCall(false) }) {
		begun = true
		r.span(";" + space)
	}
	return begun
}

// llama3Start is what a grammar takes for the start of a call, and so under one the parser takes nothing else.
var llama3Start = grammar.Sequence(
	spaced("{"), grammar.Optional(spaced(`"type"`, ":", `"function"`, ",")), spaced(`"name"`),
)

func (r *reading) seesLlama3Start() bool {
	return r.ahead(func() bool {
		return r.words("{", `"name"`) || r.words("{", `"type"`, ":", `"function"`, ",", `"name"`)
	})
}

var anySpace = grammar.Repeat(grammar.Chars('\t', '\n', '\r', '\r', ' ', ' '), 0, grammar.Unbounded)

// spaced is all that [scanner.words] takes.
func spaced(words ...string) *grammar.Rule {
	var parts []*grammar.Rule
	for _, word := range words {
		parts = append(parts, anySpace, grammar.Text(word))
	}
	return grammar.Sequence(parts...)
}
