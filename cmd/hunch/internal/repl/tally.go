package repl

import (
	"fmt"
	"time"
)

// tally counts a reply.
type tally struct {
	first, last         time.Time
	firstTokens, tokens int
	drafted, accepted   int
}

func (t *tally) add(chunk chunk, now time.Time) {
	for _, choice := range chunk.Choices {
		if t.tokens == 0 {
			t.first, t.firstTokens = now, len(choice.TokenIDs)
		}
		t.last, t.tokens = now, t.tokens+len(choice.TokenIDs)
		for _, step := range choice.Steps {
			t.drafted, t.accepted = t.drafted+step.Drafted, t.accepted+step.Accepted
		}
	}
}

func (t *tally) String() string {
	text := fmt.Sprintf("%d tokens", t.tokens)
	if t.last.After(t.first) {
		text += fmt.Sprintf(", %.1f tokens/s", float64(t.tokens-t.firstTokens)/t.last.Sub(t.first).Seconds())
	}
	if t.drafted == 0 {
		return text + ", no drafts"
	}
	return text + fmt.Sprintf(", %d of %d drafted tokens accepted (%d%%)",
		t.accepted, t.drafted, 100*t.accepted/t.drafted)
}
