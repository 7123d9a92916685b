// Package proposer drafts tokens, by lookup in a sequence's own text or with a small model. It is a part of package
// engine, and free to change.
package proposer

import "slices"

// Lookup drafts by finding an earlier occurrence of a sequence's last tokens and copying what followed. It serves one
// sequence. Each token is indexed once, so the cost of a step does not grow with the context.
type Lookup struct {
	shortest, longest int
	// follower maps the hash of an n-gram to the position after its latest occurrence.
	follower map[uint64]int32
	// indexed is the number of tokens that are in follower as the token after an n-gram.
	indexed int
	// from is where the last successful Match continues.
	from int
}

// NewLookup indexes a prompt for matches of shortest to longest tokens.
func NewLookup(prompt []int32, shortest, longest int) *Lookup {
	l := &Lookup{shortest: shortest, longest: longest, follower: make(map[uint64]int32, len(prompt))}
	l.index(prompt)
	return l
}

// Match returns the length of the longest suffix of tokens that also occurs earlier, or 0. Between calls, tokens only
// grows.
func (l *Lookup) Match(tokens []int32) int {
	l.index(tokens)
	length, hash := 0, uint64(0)
	for n := 1; n <= min(l.longest, len(tokens)); n++ {
		suffix := tokens[len(tokens)-n:]
		hash = extend(hash, suffix[0])
		if n < l.shortest {
			continue
		}
		from, found := l.follower[hash]
		if !found || int(from) < n || !slices.Equal(tokens[int(from)-n:from], suffix) {
			break // A longer suffix contains this one.
		}
		length, l.from = n, int(from)
	}
	return length
}

// Propose fills drafts with what followed the latest occurrence of the match that was just found in tokens. A copy
// that reaches the end goes on with its own output, so a short cycle is drafted to any length.
func (l *Lookup) Propose(drafts, tokens []int32) {
	period := copy(drafts, tokens[l.from:])
	for i := period; i < len(drafts); i++ {
		drafts[i] = drafts[i-period]
	}
}

func (l *Lookup) index(tokens []int32) {
	for ; l.indexed < len(tokens); l.indexed++ {
		hash := uint64(0)
		for n := 1; n <= min(l.longest, l.indexed); n++ {
			hash = extend(hash, tokens[l.indexed-n])
			if n >= l.shortest {
				l.follower[hash] = int32(l.indexed)
			}
		}
	}
}

// extend hashes an n-gram from its last token backwards. A collision costs a draft at worst.
func extend(hash uint64, token int32) uint64 {
	hash = (hash + uint64(token) + 1) * 0x9e3779b97f4a7c15
	return hash ^ hash>>32
}
