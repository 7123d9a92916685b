package notation

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// source is a grammar's text, a place in it, and its first fault.
type source struct {
	text string
	at   int
	err  error
}

// fail skips the rest of the text, so that every loop ends.
func (s *source) fail(at int, format string, args ...any) {
	if s.err == nil {
		before := s.text[:at]
		line, column := strings.Count(before, "\n"), utf8.RuneCountInString(before[strings.LastIndex(before, "\n")+1:])
		s.err = fmt.Errorf("line %d, column %d: %s", line+1, column+1, fmt.Sprintf(format, args...))
	}
	s.at = len(s.text)
}

func (s *source) rest() string { return s.text[s.at:] }

func (s *source) done() bool { return s.at == len(s.text) }

func (s *source) sees(prefix string) bool { return strings.HasPrefix(s.rest(), prefix) }

// take takes a prefix, and the space after it.
func (s *source) take(prefix string) bool {
	found := s.sees(prefix)
	if found {
		s.at += len(prefix)
		s.skip()
	}
	return found
}

// match takes what an anchored expression matches and the space after it, and returns the groups.
func (s *source) match(form *regexp.Regexp) []string {
	groups := form.FindStringSubmatch(s.rest())
	if groups != nil {
		s.take(groups[0])
	}
	return groups
}

// skip passes white space, comments and a backslash that continues a line. Line breaks mean nothing: a definition ends
// where the next one starts.
func (s *source) skip() {
	for {
		s.at = len(s.text) - len(strings.TrimLeft(s.rest(), " \t\r\n\u00a0"))
		if !s.sees("#") && !s.sees("//") && !s.sees("\\\n") && !s.sees("\\\r\n") {
			return
		}
		line, _, _ := strings.Cut(s.rest(), "\n")
		s.at += len(line)
	}
}

// shown is what comes next, for a message.
func (s *source) shown() string {
	if s.done() {
		return "the end of the grammar"
	}
	line, _, _ := strings.Cut(s.rest(), "\n")
	return fmt.Sprintf("%#.20q", strings.TrimSpace(line))
}
