package turn

import (
	"cmp"
	"encoding/json"
	"strings"

	"hunch/internal/grammar"
	"hunch/internal/grammar/schema"
)

const (
	functionOpen, functionClose   = "<function=", "</function>"
	parameterOpen, parameterClose = "<parameter=", "</parameter>"

	xmlName word = "<>\n"
)

// Qwen3Coder is the syntax of Qwen3-Coder and Qwen3.5. A string stands as it is, and any other value is JSON.
//
//	<tool_call>
//	<function=f>
//	<parameter=port>
//	Dover
//	</parameter>
//	</function>
//	</tool_call>
var Qwen3Coder = &Syntax{
	openings: []string{callOpen}, tags: []string{callOpen, callClose}, untagged: spaced(functionOpen), repeats: true,
	name: xmlName, untyped: true,
	read: readQwen3Coder, group: qwen3CoderGroup, arguments: qwen3CoderArguments,
}

// valueEnds has the closing tag, and what follows a value if the model forgets that.
var valueEnds = []string{"\n" + parameterClose, parameterClose, "\n" + parameterOpen, "\n" + functionClose}

func readQwen3Coder(r *reading) (begun bool) {
	for r.try(r.readFunction) {
		begun = true
	}
	if begun {
		r.closing(callClose)
	}
	return begun
}

func (r *reading) readFunction() bool {
	if !r.words(functionOpen) {
		return false
	}
	name := xmlName.read(r)
	if !r.take(">") || !r.callable(name) {
		return false
	}
	r.beginCall(name)
	r.addArgumentText("{")
	types := r.parameters(name)
	for separator := ""; r.closing(parameterOpen); separator = ", " {
		key := xmlName.read(r)
		if r.broken = !r.take(">"); r.broken {
			return true
		}
		r.addArgumentText(separator + quoted(key) + ": ")
		if r.broken = !r.readParameter(key, types); r.broken {
			return true
		}
	}
	// Arguments that were cut short must not look complete.
	if r.broken = !r.words(functionClose) && !r.ahead(func() bool { return r.words(callClose) }); r.broken {
		r.closing(functionClose)
	} else {
		r.addArgumentText("}")
	}
	return true
}

// readParameter reports whether the value came to its end.
func (r *reading) readParameter(key string, types *schema.Parameters) bool {
	r.take("\n")
	if types.AlwaysString(key) {
		r.addArgumentText(`"`)
		for r.more() && !r.seesAny(valueEnds...) {
			r.addArguments(appendEscaped(nil, r.next())...)
		}
		if r.more() {
			r.addArgumentText(`"`)
		}
	} else if text := r.readTypedValue(key, types); r.more() {
		r.addArgumentText(text)
	}
	ended := r.more()
	r.words(parameterClose)
	return ended
}

// readTypedValue returns the JSON of a value whose type only its whole text tells.
func (r *reading) readTypedValue(key string, types *schema.Parameters) string {
	start := r.at
	// A string inside a list or an object may hold the closing tag.
	nested := r.seesAny("{", "[") && !types.IsString(key, string(r.text[start:start+1])) && r.try(func() bool {
		return r.readValue(func(...byte) {}) && json.Valid(r.text[start:r.at]) && r.seesAny(valueEnds...)
	})
	for !nested && r.more() && !r.seesAny(valueEnds...) {
		r.at++
	}
	text := r.since(start)
	bare := strings.Trim(text, space)
	if value := cmp.Or(pythonConstants[bare], bare); !types.IsString(key, text) && json.Valid([]byte(value)) {
		return value
	}
	return quoted(text)
}

func qwen3CoderGroup(tools []callee, _ bool) *grammar.Rule {
	call := anyOf(tools, func(tool callee) *grammar.Rule {
		return grammar.Sequence(grammar.Text(tool.name+">\n"), tool.arguments)
	})
	return grammar.Sequence(
		pad, grammar.Text(functionOpen), call, grammar.Text(functionClose+"\n"), grammar.Tag(callClose))
}

func qwen3CoderArguments(parameters []byte) (*grammar.Rule, error) {
	name := xmlName.rule()
	return schema.ParseArguments(parameters, schema.Syntax{
		Name: name, Raw: grammar.Avoiding(valueEnds...),
		Member: func(key, value *grammar.Rule) *grammar.Rule {
			return grammar.Sequence(grammar.Text(parameterOpen), grammar.Both(key, name), grammar.Text(">\n"),
				value, grammar.Text("\n"+parameterClose+"\n"))
		},
	})
}
