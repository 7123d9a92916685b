package turn

import (
	"bytes"
	"slices"
	"strings"
)

const space = " \t\r\n"

// scanner is a place in a text that is still being written. Its methods wait for as much text as their result depends
// on, and no more. To go back, set at.
type scanner struct {
	text  []byte
	at    int
	ended bool
	// pause returns when there is more text, or else returns false.
	pause func(struct{}) bool
}

// has reports whether the text has a byte at this distance ahead.
func (s *scanner) has(ahead int) bool {
	for s.at+ahead >= len(s.text) && !s.ended {
		if !s.pause(struct{}{}) {
			s.ended = true
		}
	}
	return s.at+ahead < len(s.text)
}

func (s *scanner) more() bool { return s.has(0) }

// next takes a byte, of which there must be one.
func (s *scanner) next() byte {
	s.at++
	return s.text[s.at-1]
}

func (s *scanner) since(start int) string { return string(s.text[start:s.at]) }

// agrees counts the first bytes of a word that come next.
func (s *scanner) agrees(word string) (n int) {
	for n < len(word) && s.has(n) && s.text[s.at+n] == word[n] {
		n++
	}
	return n
}

func (s *scanner) sees(word string) bool { return s.agrees(word) == len(word) }

func (s *scanner) seesAny(words ...string) bool { return slices.ContainsFunc(words, s.sees) }

// follows reports whether a word is the last that was taken.
func (s *scanner) follows(word string) bool { return bytes.HasSuffix(s.text[:s.at], []byte(word)) }

func (s *scanner) take(word string) bool {
	found := s.sees(word)
	if found {
		s.at += len(word)
	}
	return found
}

func (s *scanner) takeAny(words ...string) bool { return slices.ContainsFunc(words, s.take) }

// span takes all the bytes that come next and are in a set.
func (s *scanner) span(set string) string {
	start := s.at
	for s.more() && strings.IndexByte(set, s.text[s.at]) >= 0 {
		s.at++
	}
	return s.since(start)
}

// spanUntil takes all the bytes before the first that is in a set.
func (s *scanner) spanUntil(set string) string {
	start := s.at
	for s.more() && strings.IndexByte(set, s.text[s.at]) < 0 {
		s.at++
	}
	return s.since(start)
}

// try goes back if read fails.
func (s *scanner) try(read func() bool) bool {
	start := s.at
	if !read() {
		s.at = start
		return false
	}
	return true
}

// ahead goes back in any case.
func (s *scanner) ahead(read func() bool) bool {
	defer func(start int) { s.at = start }(s.at)
	return read()
}

// words takes them all or nothing, each with any white space before it.
func (s *scanner) words(words ...string) bool {
	return s.try(func() bool {
		for _, word := range words {
			if s.span(space); !s.take(word) {
				return false
			}
		}
		return true
	})
}

// closing takes white space and a closing tag, or as much of the tag as was written before the turn ended.
func (s *scanner) closing(tag string) bool {
	return s.try(func() bool {
		s.span(space)
		n := s.agrees(tag)
		s.at += n
		return n == len(tag) || !s.more()
	})
}
