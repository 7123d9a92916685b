package proposer

import (
	"slices"

	"hunch/internal/tokens"
)

// suffix copies what most often followed the end of a text in earlier replies.
type suffix struct {
	replies *Replies
	scope   Scope
	found   []occurrence
	// draft is made with the match, since a reply that ends in the same step may overwrite its source.
	draft []int32
}

// NewSuffix returns a copier whose drafts have up to most tokens.
func NewSuffix(replies *Replies, scope Scope, most int) Copier {
	return &suffix{replies: replies, scope: scope, draft: make([]int32, 0, most)}
}

func (s *suffix) Match(text tokens.Text) (match Match) {
	s.found, s.draft = s.replies.find(s.found[:0], s.scope, text), s.draft[:0]
	for voters := s.found; len(s.draft) < cap(s.draft); {
		token := s.elect(voters)
		if token == border {
			break
		}
		voters = slices.DeleteFunc(voters, func(o occurrence) bool { return s.next(o) != token })
		// The governor trusts a whole draft by the length of its match, so it ends where that match is outvoted.
		longest := slices.MaxFunc(voters, func(a, b occurrence) int { return a.length - b.length }).length
		if longest < match.Length {
			break
		}
		match.Origin, match.Length, s.draft = Suffix, longest, append(s.draft, token)
	}
	match.Reach = len(s.draft)
	return match
}

// next is the token that follows an occurrence and the draft so far.
func (s *suffix) next(o occurrence) int32 {
	return s.replies.token(s.scope, o.place+int64(len(s.draft)))
}

// elect returns the token with the most votes, and the latest among equals. A vote grows with the length of its match.
func (s *suffix) elect(voters []occurrence) (winner int32) {
	var tokens [2 * occurrences]int32
	var votes [2 * occurrences]int
	kinds := 0
	for _, o := range voters {
		token := s.next(o)
		i := slices.Index(tokens[:kinds], token)
		if i < 0 {
			i, tokens[kinds], kinds = kinds, token, kinds+1
		}
		votes[i] += o.length * o.length
	}
	if kinds == 0 {
		return border
	}
	return tokens[slices.Index(votes[:kinds], slices.Max(votes[:kinds]))]
}

func (s *suffix) Copy(drafts []int32, _ tokens.Text) { copy(drafts, s.draft) }
