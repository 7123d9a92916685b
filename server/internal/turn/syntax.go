package turn

import (
	"crypto/rand"
	"slices"

	"hunch/internal/grammar"
)

// Tool is a function that a model may call.
type Tool struct {
	Name, Description string
	// Parameters is the JSON Schema of its arguments, or nil.
	Parameters []byte
	// Strict holds the arguments to that schema even where the model is free to make no call.
	Strict bool
	// Field is where the request has the schema, such as "tools[2].function.parameters". Refusals name it.
	Field string
}

// Syntax is a way of writing tool calls. Each has a file, with its parser and its grammar.
type Syntax struct {
	// opening is the tag that comes before calls, if there is one, and tags has all that may be special tokens.
	opening string
	tags    []string
	// untagged, unless nil, is how calls begin that lack the opening tag.
	untagged *grammar.Rule
	// idLength, unless 0, is the length that the chat template demands of a call's id.
	idLength int

	// read reads what follows the opening tag or stands in its place, and reports whether a call began.
	read func(r *reading, tagged bool) bool
}

func (s *Syntax) newID() string {
	if s.idLength > 0 {
		return rand.Text()[:s.idLength]
	}
	return "call_" + rand.Text()
}

// holdsCalls reports whether a grammar does.
func (p Plan) holdsCalls() bool {
	strict := func(t Tool) bool { return t.Strict }
	return p.Syntax != nil && (p.MustCall || p.Answer != nil || slices.ContainsFunc(p.Tools, strict))
}

type parameters struct{}
