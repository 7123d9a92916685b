package proposer

import "hunch/internal/tokens"

const (
	// sureLength is the length past which a match is not measured: a longer one is no likelier to go on.
	sureLength = 32
	// occurrences bounds the places of one n-gram that are compared, from the latest back.
	occurrences = 16
)

// cursor is one sequence's position in an indexed text.
type cursor struct {
	// place is where the latest match continues.
	place int
	// offset is the place of the last good match minus the length of the sequence then. It stays the same for as
	// long as the sequence is a copy of the text, and nearly so across an edit.
	offset int
}

// find moves to the place that agrees for longest with the end of a sequence, and returns that length, or 0. Among
// equals it takes the continuation of the last good match, and then the nearest to that or else the latest.
func (c *cursor) find(x *Index, sequence tokens.Text, nearest bool) (length int) {
	expected := sequence.Len() + c.offset
	if c.place = 0; 0 < expected && expected < x.text.Len() {
		c.place, length = expected, agreement(x.text, expected, sequence)
	}
	if length == sureLength {
		return length
	}
	place, n := x.longestGram(sequence)
	for i := 0; i < occurrences && place > 0; i, place = i+1, x.before(place, n) {
		agreed := agreement(x.text, place, sequence)
		if agreed > length || agreed == length && nearest && distance(place, expected) < distance(c.place, expected) {
			c.place, length = place, agreed
		}
	}
	if length < min(x.shortest, sureLength) {
		return 0
	}
	if length >= min(x.longest, sureLength) {
		c.offset = c.place - sequence.Len()
	}
	return length
}

// agreement is the number of tokens before a place of a text that end a sequence too, up to sureLength.
func agreement(text tokens.Text, place int, sequence tokens.Text) int {
	return common(text, place, sequence, sequence.Len(), min(place, sequence.Len(), sureLength))
}

// common counts the equal tokens before a place of a and a place of b, up to most.
func common(a tokens.Text, aPlace int, b tokens.Text, bPlace, most int) (n int) {
	for n < most && a.At(aPlace-1-n) == b.At(bPlace-1-n) {
		n++
	}
	return n
}

func distance(a, b int) int { return max(a-b, b-a) }
