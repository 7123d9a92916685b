package turn

import "strings"

const thinkOpen, thinkClose = "<think>", "</think>"

// OpensThinking reports whether a prompt ends by opening the <think> block itself, as some templates do.
func OpensThinking(prompt string) bool {
	return strings.HasSuffix(strings.TrimRight(prompt, space), thinkOpen)
}

type phase int

const (
	beforeThinking phase = iota
	inThinking
	afterThinking
)

// thinking takes out a <think> block that opens the turn.
type thinking struct {
	phase phase
	held  string
}

func (t *thinking) write(text string, last bool) (reasoning, rest string) {
	text, t.held = t.held+text, ""
	if t.phase == beforeThinking {
		switch start := strings.TrimLeft(text, space); {
		case strings.HasPrefix(start, thinkOpen):
			t.phase, text = inThinking, start[len(thinkOpen):]
		case strings.HasPrefix(thinkOpen, start) && !last:
			t.held = text
			return "", ""
		default:
			t.phase = afterThinking
		}
	}
	if t.phase == afterThinking {
		return "", text
	}
	reasoning, rest, closed := strings.Cut(text, thinkClose)
	if closed {
		t.phase = afterThinking
	} else if !last {
		at := possibleStart(text, thinkClose)
		reasoning, t.held = text[:at], text[at:]
	}
	return reasoning, rest
}
