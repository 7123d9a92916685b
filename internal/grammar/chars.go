package grammar

import "unicode/utf8"

// Chars is one character in UTF-8, from ranges that are given as pairs of first and last, as in regexp/syntax.
// Surrogates have no encoding, and are left out.
func Chars(ranges ...rune) *Rule {
	var parts []*Rule
	for _, encoding := range encodings(ranges) {
		sequence := make([]*Rule, len(encoding))
		for i, set := range encoding {
			sequence[i] = &Rule{op: opBytes, bytes: set}
		}
		parts = append(parts, Sequence(sequence...))
	}
	return Choice(parts...)
}

// encoding is the characters whose every byte is in its set.
type encoding []byteSet

const firstSurrogate, lastSurrogate = 0xd800, 0xdfff

func encodings(ranges []rune) (all []encoding) {
	for i := 0; i+1 < len(ranges); i += 2 {
		all = appendEncodings(all, max(ranges[i], 0), min(ranges[i+1], firstSurrogate-1))
		all = appendEncodings(all, max(ranges[i], lastSurrogate+1), min(ranges[i+1], utf8.MaxRune))
	}
	return all
}

func appendEncodings(all []encoding, first, last rune) []encoding {
	if first > last {
		return all
	}
	if cut, needed := cutRange(first, last); needed {
		return appendEncodings(appendEncodings(all, first, cut), cut+1, last)
	}
	low, high := utf8.AppendRune(nil, first), utf8.AppendRune(nil, last)
	e := make(encoding, len(low))
	for i := range e {
		e[i] = byteRange(low[i], high[i])
	}
	// Ranges that differ only in their first byte are one encoding, as all those of ASCII are.
	if n := len(all); n > 0 && sameTail(all[n-1], e) {
		all[n-1][0].join(&e[0])
		return all
	}
	return append(all, e)
}

func sameTail(a, b encoding) bool {
	for i := 1; i < len(a) && i < len(b); i++ {
		if a[i] != b[i] {
			return false
		}
	}
	return len(a) == len(b)
}

// cutRange finds the last character of a first part, if the bytes of a range's characters do not vary independently.
func cutRange(first, last rune) (cut rune, needed bool) {
	for _, longest := range []rune{0x7f, 0x7ff, 0xffff} {
		if first <= longest && longest < last {
			return longest, true
		}
	}
	for trailing := 1; trailing < utf8.RuneLen(first); trailing++ {
		low := rune(1)<<(6*trailing) - 1 // the bits of the trailing bytes
		switch {
		case first&^low == last&^low:
		case first&low != 0:
			return first | low, true
		case last&low != low:
			return last&^low - 1, true
		}
	}
	return 0, false
}
