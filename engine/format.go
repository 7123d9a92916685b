package engine

import "hunch/internal/grammar"

// Format is a set of texts that an output can be held to. It never changes, so requests can share it.
type Format = grammar.Format
