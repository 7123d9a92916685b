package reply

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// slowStops is the specification: what may be shown of a text, and whether it has ended.
func slowStops(text string, stops []string) (shown string, stopped bool) {
	for end := range len(text) + 1 {
		for start := range end {
			for _, stop := range stops {
				if text[start:end] == stop {
					return text[:start], true
				}
			}
		}
	}
	for start := range len(text) {
		for _, stop := range stops {
			if strings.HasPrefix(stop, text[start:]) {
				return text[:start], false
			}
		}
	}
	return text, false
}

func TestStopFilterFollowsItsSpecification(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stops := rapid.SliceOfN(rapid.StringMatching("[aé]{1,6}"), 0, 3).Draw(t, "stops")
		filter, text, shown := NewRules(Options{Stop: stops}).Begin(0).text, "", ""
		for _, piece := range rapid.SliceOfN(rapid.StringMatching("[aéx]{0,3}"), 0, 20).Draw(t, "pieces") {
			text += piece
			stopped := filter.write(piece)
			shown += string(filter.take(stopped))
			if want, wantStopped := slowStops(text, stops); shown != want || stopped != wantStopped {
				t.Fatalf("%q shows %q (stopped: %v), want %q (%v)", text, shown, stopped, want, wantStopped)
			}
			if stopped {
				return
			}
		}
		if shown += string(filter.take(true)); shown != text {
			t.Fatalf("%q ended as %q", text, shown)
		}
	})
}
