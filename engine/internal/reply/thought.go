package reply

import "strings"

const space = " \t\r\n"

type phase uint8

const (
	inAnswer phase = iota
	beforeThought
	inThought
	afterThought // in the white space before the answer
)

// thought follows the thinking that may open an output, in which stop strings do not count.
type thought struct {
	phase   phase
	open    string
	close   stopString
	matched int32
	// held may yet turn out to open the thinking.
	held string
}

func newThought(opening, closing string) thought {
	switch {
	case closing == "":
		return thought{}
	case opening == "":
		return thought{phase: inThought, close: newStopString(closing)}
	}
	return thought{phase: beforeThought, open: opening, close: newStopString(closing)}
}

// divide takes more of an output, and returns what is now known to be thinking, and what to be the answer.
func (t *thought) divide(text string, last bool) (thinking, answer string) {
	at := 0
	if t.phase == beforeThought {
		text, t.held = t.held+text, ""
		switch start := strings.TrimLeft(text, space); {
		case strings.HasPrefix(start, t.open):
			t.phase, at = inThought, len(text)-len(start)+len(t.open)
		case strings.HasPrefix(t.open, start) && !last:
			t.held = text
			return "", ""
		default:
			t.phase = inAnswer
		}
	}
	for ; t.phase == inThought && at < len(text); at++ {
		if t.matched = t.close.feed(t.matched, text[at]); int(t.matched) == len(t.close.text) {
			t.phase = afterThought
		}
	}
	if t.phase == afterThought {
		if at = len(text) - len(strings.TrimLeft(text[at:], space)); at < len(text) {
			t.phase = inAnswer
		}
	}
	return text[:at], text[at:]
}
