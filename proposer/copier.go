package proposer

import "hunch/internal/tokens"

// Copier drafts for one sequence by copying what followed another occurrence of its last tokens. Between calls the
// text only grows, and the cost of a call does not grow with it.
type Copier interface {
	// Match finds an occurrence of the end of the text.
	Match(text tokens.Text) Match
	// Copy fills drafts, within the Reach of the match that was just found in the text.
	Copy(drafts []int32, text tokens.Text)
}

// Match is what a [Copier] found.
type Match struct {
	Origin Origin
	// Length is the number of last tokens that agree, and 0 if there is no match. The longer, the surer.
	Length int
	// Reach is the most tokens that can be drafted.
	Reach int
}

// Longest is the copier that takes the longest match of several, and the first among equals.
func Longest(copiers ...Copier) Copier { return &longest{copiers: copiers} }

type longest struct {
	copiers []Copier
	Copier  // the one that won the latest Match
}

func (l *longest) Match(text tokens.Text) (best Match) {
	for _, c := range l.copiers {
		if match := c.Match(text); match.Length > best.Length {
			best, l.Copier = match, c
		}
	}
	return best
}
