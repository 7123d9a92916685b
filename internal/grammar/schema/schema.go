// Package schema turns a JSON Schema into a rule whose every text is valid under it. docs/schemas.md has the keywords.
//
// There are three steps. The reader turns keywords into a formula, a Boolean combination of shapes, each of which
// constrains one kind of value. The solver reduces a formula to a union of shapes for each kind, and is exact. The
// writer spells each shape as a rule, and alone may leave something out: that is why negation is sound.
package schema

import (
	"fmt"

	"hunch/internal/grammar"
)

const (
	maxBytes        = 1 << 20
	maxNesting      = 128     // of the schema's JSON
	maxDepth        = 1000    // of subschemas and references, as they are followed
	maxAlternatives = 1024    // shapes of one kind for one value
	maxSteps        = 500_000 // of solving and writing
)

// Parse returns the JSON texts that fit a schema. An error starts with the JSON pointer of its cause.
func Parse(schema []byte) (rule *grammar.Rule, err error) {
	defer catch(&err)
	s, root := read(schema)
	w := newWriter(s, jsonNotation)
	return w.inhabited(w.value(root)), nil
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

// budget bounds the work that one schema can cause.
type budget struct {
	steps, depth int
	at           *value // the subschema being worked on, for errors
}

func (b *budget) spend(steps int) {
	if b.steps += steps; b.steps > maxSteps {
		refuse(b.at, "the schema takes over %d steps to read; shorten it, or combine fewer subschemas", maxSteps)
	}
}

// enter starts work on a formula, and returns what leave needs.
func (b *budget) enter(f *formula) (outer *value) {
	outer = b.at
	if f.at != nil {
		b.at = f.at
	}
	b.spend(1)
	if b.depth++; b.depth > maxDepth {
		refuse(b.at, "subschemas go over %d deep; a $ref may lead back to itself only through a property or an item",
			maxDepth)
	}
	return outer
}

func (b *budget) leave(outer *value) { b.at, b.depth = outer, b.depth-1 }
