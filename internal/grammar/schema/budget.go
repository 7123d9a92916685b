package schema

import (
	"hunch/internal/grammar"
	"hunch/internal/grammar/regex"
)

const (
	maxBytes        = 1 << 20
	maxNesting      = 128     // of the schema's JSON
	maxDepth        = 1000    // of subschemas and references, as they are followed
	maxAlternatives = 1024    // shapes of one kind for one value
	maxWaysToDiffer = 16      // that are kept for an object in a oneOf
	maxRegions      = 64      // of the keys that an object does not name
	maxSteps        = 500_000 // of solving and writing
)

// budget bounds the work that one schema can cause.
type budget struct {
	steps, depth int
	checker      grammar.Checker // has a bound of its own
	at           *value          // the subschema being worked on, for errors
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

func (b *budget) readPattern(p *pattern, sp spelling) *grammar.Rule {
	const stepsPerPattern = 200
	b.spend(stepsPerPattern + len(p.source))
	rule, err := regex.Parse(p.source, regex.Options{Search: true, Spell: func(ranges []rune) *grammar.Rule {
		b.spend(2 * len(ranges))
		return sp.chars(ranges)
	}})
	if err != nil {
		refuse(p.at, "%w", err)
	}
	b.spend(grammar.Steps(rule))
	return rule
}

// took notes on a schema's rule all that it has cost.
func (b *budget) took(rule *grammar.Rule, schema []byte) *grammar.Rule {
	const bytesPerStep = 8
	return grammar.Took(rule, b.steps+b.checker.Steps()+len(schema)/bytesPerStep)
}

func (b *budget) matches(rule *grammar.Rule, text string) bool {
	b.spend(1 + len(text)/8)
	found, err := b.checker.Matches(rule, text)
	if err != nil {
		refuse(b.at, "%w", err)
	}
	return found
}

func (b *budget) isEmpty(rule *grammar.Rule) bool {
	empty, err := b.checker.IsEmpty(rule)
	if err != nil {
		refuse(b.at, "%w", err)
	}
	return empty
}
