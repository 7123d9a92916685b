package turn

import (
	"hunch/internal/grammar"
	"hunch/internal/grammar/schema"
)

const (
	pythonStart, pythonEnd = "<|python_start|>", "<|python_end|>"

	pythonName word = `=,()[]{}<"'` + space
)

// Pythonic is the syntax of Llama 3.2's small models, Llama 4 and ToolACE: a list of calls whose arguments are named
// literals of Python. It starts the answer, or follows a tag.
//
//	[f(port="Dover", days=[1, 2]), g()]
var Pythonic = &Syntax{
	openings: []string{pythonStart, pythonTag}, tags: []string{pythonStart, pythonEnd, pythonTag},
	untagged: grammar.Sequence(spaced("["), anySpace, pythonName.rule(), grammar.Text("(")), name: pythonName,
	read: readPythonic, group: pythonicGroup, arguments: pythonicArguments,
}

func readPythonic(r *reading) (begun bool) {
	before := "["
	for r.try(func() bool { return r.words(before) && r.readPythonCall() }) {
		if begun, before = true, ","; r.broken {
			return true
		}
	}
	if begun {
		r.words(",")
		r.closing("]")
		r.closing(pythonEnd)
	}
	return begun
}

func (r *reading) readPythonCall() bool {
	r.span(space)
	name := pythonName.read(r)
	// Prose can have brackets too, so it takes a named argument or none to make a call.
	named := func() bool {
		r.span(space)
		return r.sees(")") || pythonName.read(r) != "" && r.words("=")
	}
	if !r.take("(") || !r.callable(name) || !r.ahead(named) {
		return false
	}
	r.beginCall(name)
	r.broken = !r.readPythonItems(")", "{", "}", func() bool {
		key := pythonName.read(r)
		if !r.words("=") {
			return false
		}
		r.addArgumentText(quoted(key) + ": ")
		return r.readPythonValue()
	})
	return true
}

func pythonicGroup(tools []callee, one bool) *grammar.Rule {
	call := anyOf(tools, func(tool callee) *grammar.Rule {
		return grammar.Sequence(grammar.Text(tool.name+"("), tool.arguments, grammar.Text(")"))
	})
	return grammar.Sequence(listOf(call, one), grammar.Optional(grammar.Tag(pythonEnd)))
}

func pythonicArguments(parameters []byte) (*grammar.Rule, error) {
	name := pythonName.rule()
	return schema.ParseArguments(parameters, schema.Syntax{
		Python: true, Name: name, Separator: grammar.Sequence(grammar.Text(","), blank),
		Member: func(key, value *grammar.Rule) *grammar.Rule {
			return grammar.Sequence(grammar.Both(key, name), grammar.Text("="), value)
		},
	})
}
