package reply

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestStopsCountOnlyInTheAnswer(t *testing.T) {
	thinking := map[string]*regexp.Regexp{
		"<t>": regexp.MustCompile(`(?s)^\s*<t>(.*?</t>\s*|.*)`),
		"":    regexp.MustCompile(`(?s)^(.*?</t>\s*|.*)`),
	}
	words := rapid.SampledFrom([]string{"<t>", "</t>", "<", "t>", "</", "\n", "a", "b"})
	rapid.Check(t, func(t *rapid.T) {
		opening := rapid.SampledFrom([]string{"<t>", ""}).Draw(t, "opening")
		stops := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "ab", "\n", "<", ">a"}), 1, 2).Draw(t, "stops")
		pieces := rapid.SliceOf(words).Draw(t, "pieces")

		text := strings.Join(pieces, "")
		thought := thinking[opening].FindString(text)
		answer, wantStopped := slowStops(text[len(thought):], stops)
		if !wantStopped {
			answer = text[len(thought):]
		}

		r := NewRules(Options{Stop: stops, ThinkingOpen: opening, ThinkingClose: "</t>"}).Begin(0)
		shown, stopped := "", false
		for i := 0; i < len(pieces) && !stopped; i++ {
			last := i == len(pieces)-1
			stopped = r.write(pieces[i], last)
			shown += string(r.Text(stopped || last))
		}
		if shown != thought+answer || stopped != wantStopped {
			t.Fatalf("%q shows %q (stopped: %v), want %q (%v)", text, shown, stopped, thought+answer, wantStopped)
		}
	})
}
