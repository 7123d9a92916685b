package proposer

import "hunch/internal/tokens"

// Guide knows the format that an output is held to.
type Guide interface {
	// Mend cuts a guess at the next tokens where it leaves the format, and then appends what the format forces, up to
	// most tokens in all. forced is set if the format already leaves no choice about the first byte.
	Mend(guess []int32, most int) (draft []int32, forced bool)
}

// guided drafts what a format forces, and spares the target those of another copier's drafts that it forbids.
type guided struct {
	guide Guide
	other Copier
	draft []int32
}

// NewGuided returns a copier whose drafts have up to most tokens.
func NewGuided(guide Guide, other Copier, most int) Copier {
	return &guided{guide: guide, other: other, draft: make([]int32, 0, most)}
}

func (g *guided) Match(text tokens.Text) Match {
	match := g.other.Match(text)
	// The other's guess goes first: it is cut into tokens as this model does it, and goes on past what is forced.
	guess := g.draft[:min(match.Reach, cap(g.draft))]
	if len(guess) > 0 {
		g.other.Copy(guess, text)
	}
	var forced bool
	if g.draft, forced = g.guide.Mend(guess, cap(g.draft)); len(g.draft) == 0 {
		return Match{}
	}
	if match.Reach = len(g.draft); forced {
		match.Origin, match.Length = Grammar, 1
	}
	return match
}

func (g *guided) Copy(drafts []int32, _ tokens.Text) { copy(drafts, g.draft) }
