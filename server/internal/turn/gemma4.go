package turn

import (
	"strings"

	"hunch/internal/grammar"
	"hunch/internal/grammar/schema"
)

const (
	gemmaOpen, gemmaClose, gemmaQuote = "<|tool_call>", "<tool_call|>", `<|"|>`

	gemmaName word = "{<" + space
	// These end a key or a value that stands without quotes.
	gemmaKeyEnds, gemmaValueEnds = ":,{}[]<\"'\t\r\n", ",}]<"
)

// Gemma4 writes arguments like JSON, but with bare keys, and with a tag around a string that has no escapes.
//
//	<|tool_call>call:f{days:[1,2],port:<|"|>Dover<|"|>}<tool_call|>
var Gemma4 = &Syntax{
	openings: []string{gemmaOpen}, tags: []string{gemmaOpen, gemmaClose, gemmaQuote},
	ends: []string{"<|tool_response>"}, repeats: true, name: gemmaName,
	read: readGemma4, group: gemma4Group, arguments: schema.Delimited(gemmaQuote, gemmaKeyEnds),
}

func readGemma4(r *reading) bool {
	r.words("call") // Some checkpoints leave it out.
	if !r.words(":") {
		return false
	}
	name := gemmaName.read(r)
	if !r.callable(name) || !r.words("{") {
		return false
	}
	r.beginCall(name)
	if r.broken = !r.readPythonItems("}", "{", "}", r.readGemmaMember); r.broken {
		// The rest is no answer. It goes to the client with the arguments, whose fault it shows.
		for r.more() && !r.seesAny(gemmaOpen, gemmaClose) {
			r.addArguments(r.next())
		}
	}
	r.closing(gemmaClose)
	return true
}

func (r *reading) readGemmaMember() bool {
	if r.seesGemmaString() {
		if !r.readGemmaString() {
			return false
		}
	} else {
		r.addArgumentText(quoted(strings.TrimRight(r.spanUntil(gemmaKeyEnds), space)))
	}
	if !r.words(":") {
		return false
	}
	r.addArgumentText(": ")
	return r.readGemmaValue()
}

// readGemmaValue passes one on as JSON, and reports whether it came to its end.
func (r *reading) readGemmaValue() bool {
	switch r.span(space); {
	case r.seesGemmaString():
		return r.readGemmaString()
	case r.take("["):
		return r.readPythonItems("]", "[", "]", r.readGemmaValue)
	case r.take("{"):
		return r.readPythonItems("}", "{", "}", r.readGemmaMember)
	}
	bare := strings.TrimRight(r.spanUntil(gemmaValueEnds), space)
	if bare == "" {
		return false
	}
	// The template shows null as None, and models forget the tags around a word.
	value, isLiteral := literalAsJSON(bare)
	if !isLiteral {
		value = quoted(bare)
	}
	r.addArgumentText(value)
	return true
}

// seesGemmaString counts ordinary quotes too, into which models lapse.
func (r *reading) seesGemmaString() bool { return r.seesAny(gemmaQuote, `"`, "'") }

func (r *reading) readGemmaString() bool {
	if !r.take(gemmaQuote) {
		return r.readPythonString()
	}
	r.addArgumentText(`"`)
	for !r.take(gemmaQuote) {
		if !r.more() {
			return false
		}
		r.addArguments(appendEscaped(nil, r.next())...)
	}
	r.addArgumentText(`"`)
	return true
}

func gemma4Group(tools []callee, _ bool) *grammar.Rule {
	call := anyOf(tools, func(tool callee) *grammar.Rule {
		return grammar.Sequence(grammar.Text(tool.name), tool.arguments)
	})
	return grammar.Sequence(grammar.Text("call:"), call, grammar.Tag(gemmaClose))
}
