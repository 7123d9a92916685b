package schema

import (
	"time"

	"hunch/internal/grammar"
)

const (
	maxBytes        = 1 << 20
	maxNesting      = 128  // of the schema's JSON
	maxDepth        = 1000 // of subschemas and references, as they are followed
	maxAlternatives = 1024 // shapes of one kind for one value
	maxWaysToDiffer = 16   // that are kept for an object in a oneOf
	maxRegions      = 64   // of the keys that an object does not name
	maxOutside      = time.Second
	maxSteps        = 500_000 // of solving and writing
)

// budget bounds the work that one schema can cause.
type budget struct {
	steps, depth int
	waited       time.Duration // for other packages
	at           *value        // the subschema being worked on, for errors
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

// What a usual call of package regex or grammar costs, in steps.
const parseSteps, searchSteps = 200, 100

// outside pays for a call of package regex or grammar, and returns what ends it. They bound each call but do not tell
// its cost, so only the clock can bound the sum.
func (b *budget) outside(steps int) (done func()) {
	if b.spend(steps); b.waited > maxOutside {
		refuse(b.at, "the schema's patterns take over %v to read and compare; use fewer or simpler ones", maxOutside)
	}
	start := time.Now()
	return func() { b.waited += time.Since(start) }
}

func (b *budget) matches(rule *grammar.Rule, text string) bool {
	defer b.outside(searchSteps + len(text))()
	found, err := grammar.Matches(rule, text)
	if err != nil {
		refuse(b.at, "%w", err)
	}
	return found
}

func (b *budget) isEmpty(rule *grammar.Rule) bool {
	defer b.outside(searchSteps)()
	empty, err := grammar.IsEmpty(rule)
	if err != nil {
		refuse(b.at, "%w", err)
	}
	return empty
}
