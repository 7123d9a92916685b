package engine

import "slices"

// stopString follows a text byte by byte with the Knuth-Morris-Pratt automaton, so that the cost of a byte depends on
// neither the text's length nor its own.
type stopString struct {
	text string
	// border[i] is the length of the longest proper prefix of text[:i+1] that also ends it.
	border []int32
	// matched is the length of the longest prefix of text that ends what was fed.
	matched int32
}

func newStopString(text string) stopString {
	s := stopString{text: text, border: make([]int32, len(text))}
	for i := 1; i < len(text); i++ {
		s.feed(text[i])
		s.border[i] = s.matched
	}
	s.matched = 0
	return s
}

// feed must not be called after a whole match.
func (s *stopString) feed(b byte) {
	for s.matched > 0 && s.text[s.matched] != b {
		s.matched = s.border[s.matched-1]
	}
	if s.text[s.matched] == b {
		s.matched++
	}
}

// stopFilter cuts a text at the first stop string to be completed, and holds back only what may be the start of one.
type stopFilter struct {
	stops   []stopString
	include bool
	// While muted is set, a stop string that is completed is passed over.
	muted bool
	// The first taken bytes of text have been given out. Its last held bytes may begin a stop string.
	text        []byte
	taken, held int
}

func newStopFilter(stops []string, include bool) stopFilter {
	f := stopFilter{include: include}
	for _, stop := range stops {
		f.stops = append(f.stops, newStopString(stop))
	}
	return f
}

// write adds text, and reports whether that completed a stop string. If so, nothing more may be written.
func (f *stopFilter) write(text string) (stopped bool) {
	f.text, f.taken = slices.Delete(f.text, 0, f.taken), 0
	for _, b := range []byte(text) {
		f.text = append(f.text, b)
		partial, whole := 0, 0
		for i := range f.stops {
			stop := &f.stops[i]
			stop.feed(b)
			if f.muted && int(stop.matched) == len(stop.text) {
				stop.matched = stop.border[stop.matched-1]
			}
			partial = max(partial, int(stop.matched))
			if int(stop.matched) == len(stop.text) {
				whole = max(whole, len(stop.text))
			}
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
