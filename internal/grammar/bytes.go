package grammar

import (
	"iter"
	"math/bits"
)

type byteSet [4]uint64

var allBytes = byteRange(0, 0xff)

func byteRange(low, high byte) (s byteSet) {
	for b := int(low); b <= int(high); b++ {
		s.add(byte(b))
	}
	return s
}

func (s *byteSet) add(b byte)      { s[b/64] |= 1 << (b % 64) }
func (s *byteSet) has(b byte) bool { return s[b/64]&(1<<(b%64)) != 0 }
func (s *byteSet) empty() bool     { return s[0]|s[1]|s[2]|s[3] == 0 }

func (s *byteSet) join(o *byteSet) {
	s[0], s[1], s[2], s[3] = s[0]|o[0], s[1]|o[1], s[2]|o[2], s[3]|o[3]
}
func (s *byteSet) keep(o *byteSet) {
	s[0], s[1], s[2], s[3] = s[0]&o[0], s[1]&o[1], s[2]&o[2], s[3]&o[3]
}
func (s *byteSet) drop(o *byteSet) {
	s[0], s[1], s[2], s[3] = s[0]&^o[0], s[1]&^o[1], s[2]&^o[2], s[3]&^o[3]
}

// lowest needs a set that is not empty.
func (s *byteSet) lowest() byte {
	i := 0
	for s[i] == 0 {
		i++
	}
	return byte(64*i + bits.TrailingZeros64(s[i]))
}

func (s *byteSet) all() iter.Seq[byte] {
	return func(yield func(byte) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(byte(64*i + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

func bytesOf(text string) (s byteSet) {
	for i := range len(text) {
		s.add(text[i])
	}
	return s
}

func (s *byteSet) covers(o *byteSet) bool { return o[0]&^s[0]|o[1]&^s[1]|o[2]&^s[2]|o[3]&^s[3] == 0 }
func (s *byteSet) meets(o *byteSet) bool  { return o[0]&s[0]|o[1]&s[1]|o[2]&s[2]|o[3]&s[3] != 0 }

func (s *byteSet) count() int {
	return bits.OnesCount64(s[0]) + bits.OnesCount64(s[1]) + bits.OnesCount64(s[2]) + bits.OnesCount64(s[3])
}
