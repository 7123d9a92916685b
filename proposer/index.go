package proposer

import (
	"math/bits"
	"math/rand/v2"

	"hunch/internal/tokens"
)

// Index finds the n-grams of a text. A place is the position of the token after an n-gram, so 0 is none. The index of a
// prompt or a prediction never changes, and all the choices of a request share it.
//
// It is built between two steps, so its tables hold nothing but places: a map would take several times the time and the
// memory.
type Index struct {
	shortest, longest int
	text              tokens.Text
	// base, if set, has the places before first. This index has those from there to the end of its text.
	base  *Index
	first int
	// grams[n-shortest] is for n-grams.
	grams []gramTable
}

type gramTable struct {
	// latest is a hash table, at most half full and probed linearly, of the last place of each n-gram.
	latest []int32
	// earlier[place-first] is the place of the same n-gram before.
	earlier []int32
}

// NewIndex indexes a text, which it keeps, by its n-grams of shortest to longest tokens.
func NewIndex(text []int32, shortest, longest int) *Index {
	x := &Index{shortest: shortest, longest: longest, grams: make([]gramTable, longest-shortest+1)}
	for i := range x.grams {
		x.grams[i].earlier = make([]int32, 0, len(text))
	}
	x.extend(tokens.Text{Prompt: text})
	return x
}

// continuation returns an index for what follows x's text.
func (x *Index) continuation() Index {
	own := *x
	own.base, own.first, own.grams = x, x.text.Len(), make([]gramTable, len(x.grams))
	return own
}

// extend indexes the places that the text has gained.
func (x *Index) extend(text tokens.Text) {
	from := x.text.Len()
	x.text = text
	for n := x.shortest; n <= x.longest; n++ {
		table := &x.grams[n-x.shortest]
		x.grow(table, n)
		for place := from; place < text.Len(); place++ {
			earlier := 0
			if place >= n {
				slot := x.slot(n, text, place)
				if earlier, *slot = int(*slot), int32(place); earlier == 0 {
					earlier = x.base.last(n, text, place)
				}
			}
			table.earlier = append(table.earlier, int32(earlier))
		}
	}
}

// grow makes a table large enough for all the places of the text.
func (x *Index) grow(table *gramTable, n int) {
	needed, old := 2*(x.text.Len()-x.first), table.latest
	if needed <= len(old) {
		return
	}
	table.latest = make([]int32, max(needed, 2*len(old)))
	for _, place := range old {
		if place > 0 {
			*x.slot(n, x.text, int(place)) = place
		}
	}
}

// hashSeed keeps a client from choosing a prompt whose n-grams all collide. No result depends on it.
var hashSeed = rand.Uint64()

// hashGram is that of the n-gram before a place of a text.
func hashGram(salt uint64, n int, text tokens.Text, place int) uint64 {
	hash := hashSeed ^ salt
	for i := place - n; i < place; i++ {
		high, low := bits.Mul64(hash^uint64(text.At(i)), 0x9e3779b97f4a7c15)
		hash = high ^ low
	}
	return hash
}

// slot finds the element of latest that has, or would have, the n-gram before a place of any text.
func (x *Index) slot(n int, text tokens.Text, place int) *int32 {
	table := x.grams[n-x.shortest].latest
	i, _ := bits.Mul64(hashGram(0, n, text, place), uint64(len(table)))
	for table[i] != 0 && common(x.text, int(table[i]), text, place, n) < n {
		if i++; i == uint64(len(table)) {
			i = 0
		}
	}
	return &table[i]
}

// last returns the last place of the n-gram before a place of any text. x may be nil.
func (x *Index) last(n int, text tokens.Text, place int) (found int) {
	for ; x != nil && found == 0; x = x.base {
		if x.text.Len() > x.first {
			found = int(*x.slot(n, text, place))
		}
	}
	return found
}

// before returns the place before this one of the same n-gram.
func (x *Index) before(place, n int) int {
	if place < x.first {
		x = x.base
	}
	return int(x.grams[n-x.shortest].earlier[place-x.first])
}

// longestGram returns the last place of the longest indexed n-gram that ends a sequence.
func (x *Index) longestGram(sequence tokens.Text) (place, length int) {
	for n := x.shortest; n <= min(x.longest, sequence.Len()); n++ {
		found := x.last(n, sequence, sequence.Len())
		if found == 0 {
			break // A longer n-gram contains this one.
		}
		place, length = found, n
	}
	return place, length
}
