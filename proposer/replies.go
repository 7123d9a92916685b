package proposer

import (
	"hash/maphash"
	"math/bits"

	"hunch/internal/tokens"
)

// Scope stands for those who may draft from each other's replies. Others must not: whether drafts are accepted, and how
// fast a reply comes, would tell them what was written.
type Scope uint64

var scopeSeed = maphash.MakeSeed()

// NewScope returns that of one tenant and salt. Its hash has a secret seed, so nobody can choose a collision.
func NewScope(tenant, salt string) Scope {
	return Scope(maphash.Comparable(scopeSeed, [2]string{tenant, salt}))
}

// replyGrams are the lengths of the n-grams that are indexed, longest first. The latest places of a short one alone
// would hide an older and better match.
var replyGrams = [...]int{6, 2}

// Replies remembers the latest outputs, up to a number of tokens, and takes 32 bytes for each. A place counts all
// the tokens that were ever added, so one that has been overwritten is known by being too small. 0 is none.
type Replies struct {
	ring []entry
	// latest has the last place whose n-gram has each hash.
	latest [len(replyGrams)][]int64
	end    int64
}

type entry struct {
	scope Scope
	token int32
	// back leads to the place before with the same hash, unless it is 0.
	back [len(replyGrams)]int32
}

// border stands between two replies.
const border = -1

// NewReplies returns an empty store of so many tokens.
func NewReplies(tokens int) *Replies {
	r := &Replies{ring: make([]entry, tokens), end: 1}
	for i := range r.latest {
		r.latest[i] = make([]int64, tokens/2+1)
	}
	return r
}

// Forget empties it.
func (r *Replies) Forget() {
	clear(r.ring)
	r.end += int64(len(r.ring))
}

// Add takes a text whose output has ended. The end of its prompt is kept too, so that a reply's start can be found.
func (r *Replies) Add(scope Scope, text tokens.Text) {
	for at := max(len(text.Prompt)-sureLength, text.Len()-len(r.ring), 0); at < text.Len(); at++ {
		e := entry{scope: scope, token: text.At(at)}
		for i, n := range replyGrams {
			if at >= max(n, len(text.Prompt)) {
				latest := r.slot(i, scope, text, at)
				if r.holds(*latest) {
					e.back[i] = int32(r.end - *latest)
				}
				*latest = r.end
			}
		}
		r.push(e)
	}
	r.push(entry{scope: scope, token: border})
}

func (r *Replies) push(e entry) {
	r.ring[r.end%int64(len(r.ring))] = e
	r.end++
}

func (r *Replies) holds(place int64) bool {
	return place > 0 && place < r.end && place >= r.end-int64(len(r.ring))
}

// token is a border for a place that is gone, or is another scope's.
func (r *Replies) token(scope Scope, place int64) int32 {
	if !r.holds(place) {
		return border
	}
	if e := &r.ring[place%int64(len(r.ring))]; e.scope == scope {
		return e.token
	}
	return border
}

// slot finds the element of latest for the n-gram before a place of a text.
func (r *Replies) slot(gram int, scope Scope, text tokens.Text, place int) *int64 {
	i, _ := bits.Mul64(hashGram(uint64(scope), replyGrams[gram], text, place), uint64(len(r.latest[gram])))
	return &r.latest[gram][i]
}

// occurrence is a place before which the end of a text stands, for a length.
type occurrence struct {
	place  int64
	length int
}

// find appends the latest occurrences of the longest n-gram that has any.
func (r *Replies) find(found []occurrence, scope Scope, text tokens.Text) []occurrence {
	end := text.Len()
	for gram, n := range replyGrams {
		if end < n || len(found) > 0 {
			continue
		}
		place := *r.slot(gram, scope, text, end)
		for looked := 0; looked < 2*occurrences && r.holds(place); looked++ {
			o := occurrence{place: place}
			for o.length < min(end, sureLength) && r.token(scope, place-1-int64(o.length)) == text.At(end-1-o.length) {
				o.length++
			}
			if o.length >= n {
				found = append(found, o)
			}
			back := r.ring[place%int64(len(r.ring))].back[gram]
			if place -= int64(back); back == 0 {
				break
			}
		}
	}
	return found
}
