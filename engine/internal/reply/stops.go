package reply

import "slices"

// stopString is the Knuth-Morris-Pratt automaton of a text, so that the cost of following an output byte by byte
// depends on the length of neither. Its state is the length of the longest prefix of the text that ends what was fed.
type stopString struct {
	text string
	// border[i] is the length of the longest proper prefix of text[:i+1] that also ends it.
	border []int32
}

func newStopString(text string) stopString {
	s := stopString{text: text, border: make([]int32, len(text))}
	for i := 1; i < len(text); i++ {
		s.border[i] = s.feed(s.border[i-1], text[i])
	}
	return s
}

// feed must not be given the state of a whole match.
func (s stopString) feed(matched int32, b byte) int32 {
	for matched > 0 && s.text[matched] != b {
		matched = s.border[matched-1]
	}
	if s.text[matched] == b {
		matched++
	}
	return matched
}

// stopFilter cuts a text at the first stop string to be completed, and holds back only what may be the start of one.
type stopFilter struct {
	stops   []stopString
	matched []int32 // the state of each
	include bool
	// A stop string of more than longest bytes is passed over.
	longest int
	// The first taken bytes of text have been given out. Its last held bytes may begin a stop string.
	text        []byte
	taken, held int
}

// pass adds text that is not searched. It must come before all that is.
func (f *stopFilter) pass(text string) { f.text = append(f.text, text...) }

// write adds text, and reports whether that completed a stop string. If so, nothing more may be written.
func (f *stopFilter) write(text string) (stopped bool) {
	f.text, f.taken = slices.Delete(f.text, 0, f.taken), 0
	for _, b := range []byte(text) {
		f.text = append(f.text, b)
		partial, whole := 0, 0
		for i, stop := range f.stops {
			matched := stop.feed(f.matched[i], b)
			if int(matched) == len(stop.text) {
				if len(stop.text) > f.longest {
					matched = stop.border[matched-1]
				} else {
					whole = max(whole, len(stop.text))
				}
			}
			f.matched[i], partial = matched, max(partial, int(matched))
		}
		if !f.include {
			f.text, f.held = f.text[:len(f.text)-whole], partial
		}
		if whole > 0 {
			return true
		}
	}
	return false
}

// take returns the new text that is certain, which at the end of the output is all. It is valid until the next write.
func (f *stopFilter) take(end bool) []byte {
	if end {
		f.held = 0
	}
	certain := f.text[f.taken : len(f.text)-f.held]
	f.taken += len(certain)
	return certain
}
