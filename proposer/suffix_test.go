package proposer

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"hunch/internal/tokens"
)

// exchange has a token for each byte of "prompt>output".
func exchange(text string) tokens.Text {
	prompt, output, _ := strings.Cut(text, ">")
	return tokens.Text{Prompt: []rune(prompt), Output: []rune(output)}
}

func suffixDraft(r *Replies, scope Scope, text string) (string, Match) {
	c := NewSuffix(r, scope, 4)
	match := c.Match(exchange(text))
	drafts := make([]int32, match.Reach)
	c.Copy(drafts, exchange(text))
	return string(drafts), match
}

func TestSuffixDraftsWhatMostOftenFollowed(t *testing.T) {
	scope := NewScope("", "")
	for name, c := range map[string]struct {
		replies, text, want string
		length              int
	}{
		"the start of a reply":   {"say:>hello", "say:>", "hell", 4},
		"to its end":             {"1>abcd 2>wxyz", "3>ab", "cd", 2},
		"the commonest":          {"1>abX 2>abY1 3>abY2 4>abY2 5>abZ", "6>ab", "Y2", 2},
		"the latest of equals":   {"1>abX 2>abY", "3>ab", "Y", 2},
		"a longer match":         {"1>stabX 2>abY 3>abY", "4>stab", "X", 4},
		"behind many short ones": {"1>notableX " + strings.Repeat("2>leY ", 50), "3>notable", "X", 7},
		"until it is outvoted":   {"1>stabXY 2>tabXZ 3>tabXZ", "4>stab", "X", 4},
		"not from a prompt":      {"abc>1", "2>ab", "", 0},
		"one token is too few":   {"1>abc", "2>b", "", 0},
	} {
		r := NewReplies(1000)
		for reply := range strings.FieldsSeq(c.replies) {
			r.Add(scope, exchange(reply))
		}
		if got, match := suffixDraft(r, scope, c.text); got != c.want || match.Length != c.length {
			t.Errorf("%s: drafted %q after a match of %d, want %q and %d", name, got, match.Length, c.want, c.length)
		}
	}
}

func TestRepliesAreForgotten(t *testing.T) {
	r, scope := NewReplies(20), NewScope("", "")
	known := func(start string) bool {
		draft, _ := suffixDraft(r, scope, ">"+start)
		return draft != ""
	}
	for _, reply := range []string{">abcdefgh", ">ijklmnop", ">qrstuvwx"} {
		r.Add(scope, exchange(reply))
	}
	if known("ab") || !known("ij") || !known("qr") {
		t.Errorf("a store of 20 tokens knows the three replies: %v, %v, %v", known("ab"), known("ij"), known("qr"))
	}
	if r.Forget(); known("qr") {
		t.Error("a reply outlasts Forget")
	}
}

// A small store has every kind of collision, and overwrites replies in part.
func TestSuffixDraftsOnlyWhatItsOwnScopeWasTold(t *testing.T) {
	scopes := []Scope{NewScope("a", ""), NewScope("", "a"), NewScope("a", "a")}
	texts, drafted := rapid.StringMatching(`[ab]{1,4}>[abc]{0,12}`), 0
	rapid.Check(t, func(t *rapid.T) {
		r, told := NewReplies(rapid.IntRange(1, 60).Draw(t, "size")), map[Scope][]string{}
		for range 30 {
			scope, text := rapid.SampledFrom(scopes).Draw(t, "scope"), texts.Draw(t, "text")
			draft, match := suffixDraft(r, scope, text)
			whole := strings.Replace(text, ">", "", 1)
			has := func(reply string) bool { return strings.Contains(reply, whole[len(whole)-match.Length:]+draft) }
			if drafted += len(draft); draft != "" && !slices.ContainsFunc(told[scope], has) {
				t.Fatalf("%q was drafted after %d tokens of %q, from %q", draft, match.Length, text, told[scope])
			}
			r.Add(scope, exchange(text))
			told[scope] = append(told[scope], whole)
		}
	})
	if drafted == 0 {
		t.Error("nothing was drafted")
	}
}
