package proposer

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func spell(text string) []int32 { return []rune(text) }

// follow feeds an output token by token, and returns the last match with its draft.
func follow(l *Lookup, prompt, output string, drafts int) (Match, string) {
	tokens := spell(prompt)
	var match Match
	for _, token := range output {
		tokens = append(tokens, token)
		match = l.Match(tokens)
	}
	draft := make([]int32, min(drafts, match.Reach))
	l.Propose(draft, tokens)
	return match, string(draft)
}

func TestLookupDrafts(t *testing.T) {
	for _, c := range []struct {
		name, prompt, prediction, output string
		length                           int
		draft                            string
		predicted                        bool
	}{
		{name: "nothing repeats", prompt: "abcdef", output: "gh"},
		{name: "too short a match", prompt: "abcdef", output: "xb"},
		{"the shortest match", "abcdefgh", "", "bc", 2, "defg", false},
		{"the latest of equals", "ab1111ab2222.", "", "ab", 2, "2222", false},
		{"the longest, not the latest", "xab1111yab2222.", "", "xab", 3, "1111", false},
		{"longer than the index", "uvwabcd1111.abcd2222.", "", "uvwabcd", 7, "1111", false},
		{"a cycle to any length", "ababab", "", "a", 5, "baba", false},
		{"a prediction from its start", "?", "hello world", "h", 1 + anchorLength, "ello", true},
		{"up to its end", "?", "hello", "hel", 3 + anchorLength, "lo", true},
		{"not past it", "?", "hello", "hello", 0, "", false},
		{"a prediction wins a tie", "ab1111.", "ab2222", "xab", 2, "2222", true},
		{"and loses to a longer match", "xab1111.", "ab2222", "xab", 3, "1111", false},
		{"after an insertion", "?", "ABCDEFGHIJKL", "ABCDExyzFG", 2, "HIJK", true},
		{"after a deletion", "?", "ABCDEFGHIJKL", "ABCGH", 2, "IJKL", true},
		{"the nearest after an edit", "?", "->1111ABCDEFG->2222HIJKLMNO->3333", "ABCDEFx->", 2, "2222", true},
	} {
		l := NewLookup(spell(c.prompt), spell(c.prediction), 2, 4)
		match, draft := follow(l, c.prompt, c.output, 4)
		if match.Length != c.length || match.Predicted != c.predicted || draft != c.draft {
			t.Errorf("%s: %+v drafts %q", c.name, match, draft)
		}
	}
}

// More places than are compared begin alike, and the one that is being copied is the oldest.
func TestLookupStaysWithItsPlace(t *testing.T) {
	prompt := "ABCDE--------1234" + strings.Repeat("--------x", 2*occurrences) + "?"
	if _, draft := follow(NewLookup(spell(prompt), nil, 2, 4), prompt, "ABCDE--------", 4); draft != "1234" {
		t.Errorf("the draft is %q", draft)
	}
}

func TestLookupAgreesWithASearchOfEveryPlace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// In so short a text, no n-gram has more places than are compared.
		text := rapid.SliceOfN(rapid.Int32Range(0, 2), 2, occurrences+1).Draw(t, "text")
		shortest := rapid.IntRange(1, 3).Draw(t, "shortest")
		l := NewLookup(text[:1], nil, shortest, shortest+rapid.IntRange(0, 3).Draw(t, "more"))
		for end := 2; end <= len(text); end += rapid.IntRange(1, 3).Draw(t, "step") {
			tokens, longest := text[:end], 0
			var followers []int32
			for n := end - 1; n >= shortest && longest == 0; n-- {
				for place := n; place < end; place++ {
					if slices.Equal(tokens[place-n:place], tokens[end-n:]) {
						longest, followers = n, append(followers, tokens[place])
					}
				}
			}
			match, draft := l.Match(tokens), []int32{-1}
			if match.Length > 0 {
				l.Propose(draft, tokens)
			}
			if match.Length != longest || longest > 0 && !slices.Contains(followers, draft[0]) {
				t.Fatalf("in %v, %+v drafts %v; want %d tokens and one of %v", tokens, match, draft, longest, followers)
			}
		}
	})
}

// BenchmarkLookupStep adds a token to a context and matches, in a text with so few words that every search is long.
func BenchmarkLookupStep(b *testing.B) {
	const output = 1000
	for _, context := range []int{1 << 10, 1 << 14, 1 << 17} {
		b.Run(fmt.Sprint("context=", context), func(b *testing.B) {
			text := make([]int32, context+output)
			for i := range text {
				text[i] = rand.Int32N(2)
			}
			var l *Lookup
			for i := 0; b.Loop(); i = (i + 1) % output {
				if i == 0 {
					b.StopTimer()
					l = NewLookup(text[:context], nil, 2, 4)
					b.StartTimer()
				}
				l.Match(text[:context+i+1])
			}
		})
	}
}
