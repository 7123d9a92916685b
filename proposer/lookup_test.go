package proposer

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"hunch/internal/tokens"
)

func spell(text string) []int32 { return []rune(text) }

// follow feeds an output token by token, and returns the last match with its draft.
func follow(prompt, prediction, output string) (match Match, draft string) {
	text := tokens.Text{Prompt: spell(prompt)}
	c := Longest(NewPrediction(NewIndex(spell(prediction), 2, 4), len(prompt)), NewLookup(NewIndex(text.Prompt, 2, 4)))
	for _, token := range output {
		text.Output = append(text.Output, token)
		match = c.Match(text)
	}
	drafts := make([]int32, min(4, match.Reach))
	if match.Length > 0 {
		c.Copy(drafts, text)
	}
	return match, string(drafts)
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
		match, draft := follow(c.prompt, c.prediction, c.output)
		if match.Length != c.length || (match.Origin == Prediction) != c.predicted || draft != c.draft {
			t.Errorf("%s: %+v drafts %q", c.name, match, draft)
		}
	}
}

// More places than are compared begin alike, and the one that is being copied is the oldest.
func TestLookupStaysWithItsPlace(t *testing.T) {
	prompt := "ABCDE--------1234" + strings.Repeat("--------x", 2*occurrences) + "?"
	if _, draft := follow(prompt, "", "ABCDE--------"); draft != "1234" {
		t.Errorf("the draft is %q", draft)
	}
}

func TestLookupAgreesWithASearchOfEveryPlace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// In so short a text, no n-gram has more places than are compared.
		text := rapid.SliceOfN(rapid.Int32Range(0, 2), 2, occurrences+1).Draw(t, "text")
		shortest := rapid.IntRange(1, 3).Draw(t, "shortest")
		prompt := text[:rapid.IntRange(1, len(text)-1).Draw(t, "prompt")]
		l := NewLookup(NewIndex(prompt, shortest, shortest+rapid.IntRange(0, 3).Draw(t, "more")))
		for end := len(prompt) + 1; end <= len(text); end += rapid.IntRange(1, 3).Draw(t, "step") {
			known, longest := tokens.Text{Prompt: prompt, Output: text[len(prompt):end]}, 0
			var followers []int32
			for n := end - 1; n >= shortest && longest == 0; n-- {
				for place := n; place < end; place++ {
					if slices.Equal(text[place-n:place], text[end-n:end]) {
						longest, followers = n, append(followers, text[place])
					}
				}
			}
			match, draft := l.Match(known), []int32{-1}
			if match.Length > 0 {
				l.Copy(draft, known)
			}
			if match.Length != longest || longest > 0 && !slices.Contains(followers, draft[0]) {
				t.Fatalf("in %v, %+v drafts %v; want %d tokens and one of %v", known, match, draft, longest, followers)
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
			var l Copier
			for i := 0; b.Loop(); i = (i + 1) % output {
				if i == 0 {
					b.StopTimer()
					l = NewLookup(NewIndex(text[:context], 2, 4))
					b.StartTimer()
				}
				l.Match(tokens.Text{Prompt: text[:context], Output: text[context:][:i+1]})
			}
		})
	}
}
