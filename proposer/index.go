package proposer

// index finds n-grams in a text that only grows. A place is the position of the token after an n-gram, so 0 is none.
type index struct {
	shortest, longest int
	// latest maps the hash of an n-gram to its last place.
	latest map[uint64]int32
	// earlier links each n-gram of each place to the same n-gram's place before.
	earlier []int32
	places  int
	// offset is the place of the last good match minus the length of the sequence then. It stays the same for as
	// long as the sequence is a copy of the text, and nearly so across an edit.
	offset int
}

func newIndex(text []int32, shortest, longest int) index {
	x := index{shortest: shortest, longest: longest, latest: make(map[uint64]int32, len(text))}
	x.add(text)
	return x
}

// add indexes the places that a text has gained.
func (x *index) add(text []int32) {
	for ; x.places < len(text); x.places++ {
		hash := uint64(0)
		for n := 1; n <= x.longest; n++ {
			before := int32(0)
			if n <= x.places {
				hash = extend(hash, text[x.places-n])
			}
			if x.shortest <= n && n <= x.places {
				before, x.latest[hash] = x.latest[hash], int32(x.places)
			}
			if x.shortest <= n {
				x.earlier = append(x.earlier, before)
			}
		}
	}
}

// find returns the place in text that agrees for longest with the end of tokens, and that length, or 0. Among equals
// it takes the continuation of the last good match, and then the nearest to that or else the latest.
func (x *index) find(text, tokens []int32, nearest bool) (best, length int) {
	expected := len(tokens) + x.offset
	if 0 < expected && expected < len(text) {
		best, length = expected, agreement(text[:expected], tokens)
	}
	if length == sureLength {
		return best, length
	}
	place, n := x.longestGram(tokens)
	for i := 0; i < occurrences && place > 0; i++ {
		agreed := agreement(text[:place], tokens)
		if agreed > length || agreed == length && nearest && distance(place, expected) < distance(best, expected) {
			best, length = place, agreed
		}
		place = int(x.earlier[place*(x.longest-x.shortest+1)+n-x.shortest])
	}
	if length < min(x.shortest, sureLength) {
		return 0, 0
	}
	if length >= min(x.longest, sureLength) {
		x.offset = best - len(tokens)
	}
	return best, length
}

// longestGram returns the last place of the longest indexed n-gram that ends tokens.
func (x *index) longestGram(tokens []int32) (place, length int) {
	hash := uint64(0)
	for n := 1; n <= min(x.longest, len(tokens)); n++ {
		if hash = extend(hash, tokens[len(tokens)-n]); n < x.shortest {
			continue
		}
		found := x.latest[hash]
		if found == 0 {
			break // A longer n-gram contains this one.
		}
		place, length = int(found), n
	}
	return place, length
}

// extend hashes an n-gram from its last token backwards. A collision costs a draft at worst.
func extend(hash uint64, token int32) uint64 {
	hash = (hash + uint64(token) + 1) * 0x9e3779b97f4a7c15
	return hash ^ hash>>32
}

func distance(a, b int) int { return max(a-b, b-a) }
