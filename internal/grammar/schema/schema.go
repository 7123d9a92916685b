// Package schema turns a JSON Schema into a rule whose every text is valid under it. docs/schemas.md has the keywords.
//
// There are three steps. The reader turns keywords into a formula, a Boolean combination of shapes, each of which
// constrains one kind of value. The solver reduces a formula to a union of shapes for each kind. The writer spells
// each shape as a rule. A rule may leave values out, so only formulas are ever negated, and they are exact.
package schema

import (
	"fmt"

	"hunch/internal/grammar"
)

// Parse returns the JSON texts that fit a schema. An error starts with the JSON pointer of its cause.
func Parse(schema []byte) (*grammar.Rule, error) { return parse(schema, jsonNotation) }

func parse(schema []byte, n *notation) (rule *grammar.Rule, err error) {
	defer catch(&err)
	s, root := read(schema)
	w := newWriter(s, n)
	value := w.value(root)
	// Only quotes can hold every string.
	if n.chars() != quoted || !w.evident(root, map[*formula]bool{}) {
		w.checkInhabited(value)
	}
	return s.took(value, schema), nil
}

// refusal unwinds the recursion of any step. It never leaves the package.
type refusal struct{ error }

func refuse(at *value, format string, args ...any) {
	panic(refusal{fmt.Errorf("%s: %w", at.pointer(), fmt.Errorf(format, args...))})
}

func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case refusal:
		*err = cause.error
	default:
		panic(cause)
	}
}
