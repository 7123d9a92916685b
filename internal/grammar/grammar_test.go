package grammar

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// shortTexts are all those of up to longestText letters of the alphabet.
const alphabet, longestText = "ab", 6

var shortTexts = func() []string {
	texts := []string{""}
	for i := 0; len(texts[i]) < longestText; i++ {
		for _, letter := range alphabet {
			texts = append(texts, texts[i]+string(letter))
		}
	}
	return texts
}()

type language map[string]bool

func (l language) then(o language) language {
	joined := language{}
	for a := range l {
		for b := range o {
			if len(a)+len(b) <= longestText {
				joined[a+b] = true
			}
		}
	}
	return joined
}

// enumerate is the reference: it lists a rule's short texts by the definition of each operation, given those of the
// forward rules.
func enumerate(r *Rule, forward map[*Rule]language) language {
	var parts []language
	if r.op == opForward {
		return forward[r]
	}
	for _, part := range r.parts {
		parts = append(parts, enumerate(part, forward))
	}
	has := func(text string) bool { return slices.ContainsFunc(parts, func(l language) bool { return l[text] }) }
	switch r.op {
	case opText:
		has = func(text string) bool { return text == r.text }
	case opBytes:
		has = func(text string) bool { return len(text) == 1 && r.bytes.has(text[0]) }
	case opBoth:
		has = func(text string) bool { return parts[0][text] && parts[1][text] }
	case opWithout:
		has = func(text string) bool { return parts[0][text] && !parts[1][text] }
	case opMachine:
		has = func(text string) bool { return strings.Count(text, "a")%3 == 1 }
	case opSequence:
		all := language{"": true}
		for _, part := range parts {
			all = all.then(part)
		}
		return all
	case opRepeat:
		part, power := parts[0], language{"": true}
		parts = nil
		for n := 0; n <= r.max || r.max == Unbounded && n <= r.min+longestText; n, power = n+1, power.then(part) {
			if n >= r.min {
				parts = append(parts, power)
			}
		}
	}
	texts := language{}
	for _, text := range shortTexts {
		if has(text) {
			texts[text] = true
		}
	}
	return texts
}

var oneAModuloThree = Run(Machine{
	Alphabet: alphabet,
	Next:     func(state int, b byte) int { return (state + int('b'-b)) % 3 },
	Accepts:  func(state int) bool { return state == 1 },
})

func drawRule(t *rapid.T, depth int, forward []*Rule) *Rule {
	part := func() *Rule { return drawRule(t, depth-1, forward) }
	regular := func() *Rule { return drawRule(t, depth-1, nil) }
	kind := rapid.IntRange(0, 13).Draw(t, "kind")
	if depth == 0 {
		kind %= 5
	}
	switch kind {
	case 0, 1, 2:
		if len(forward) > 0 {
			return forward[rapid.IntRange(0, len(forward)-1).Draw(t, "rule")]
		}
		return Chars('a', 'b')
	case 3, 4:
		return Text(rapid.SampledFrom([]string{"a", "b", "", "ab", "ba"}).Draw(t, "text"))
	case 5, 6:
		return Sequence(part(), part())
	case 7, 8:
		return Choice(part(), part())
	case 9:
		return Repeat(part(), rapid.IntRange(0, 2).Draw(t, "least"), rapid.IntRange(Unbounded, 3).Draw(t, "most"))
	case 10:
		return Both(regular(), regular())
	case 11:
		return Without(regular(), regular())
	case 12:
		return Choice(Sequence(part(), part(), part()), part())
	}
	return oneAModuloThree
}

// drawGrammar returns a rule, which may be ambiguous, recursive in any way or without a text, and its short texts.
func drawGrammar(t *rapid.T) (*Rule, language) {
	rules, defines := make([]*Rule, 3), make([]func(*Rule), 3)
	for i := range rules {
		rules[i], defines[i] = Forward()
	}
	for _, define := range defines {
		define(Choice(drawRule(t, 3, rules), drawRule(t, 2, rules)))
	}
	texts := map[*Rule]language{}
	for grew := true; grew; {
		grew = false
		for _, r := range rules {
			now := enumerate(r.parts[0], texts)
			grew, texts[r] = grew || len(now) > len(texts[r]), now
		}
	}
	return rules[0], texts[rules[0]]
}

func vocabularyOf(texts ...string) *Vocabulary {
	tokens := make([]Token, len(texts))
	for id, text := range texts {
		tokens[id] = Token{Text: text, Special: strings.HasPrefix(text, "<|")}
	}
	return NewVocabulary(tokens)
}

func formatOf(r *Rule) *Format {
	return NewFormat(func() (*Rule, error) { return r, nil }, fmt.Sprintf("%p", r))
}

func begin(t *testing.T, r *Rule, v *Vocabulary) (*Matcher, State) {
	t.Helper()
	g, err := NewCache(v, 1<<30).Compile(t.Context(), formatOf(r))
	if err != nil {
		t.Fatal(err)
	}
	return g.Begin()
}

func TestMasksFollowTheDefinitionOfEachRule(t *testing.T) {
	tokens := []string{"a", "b", "ab", "ba", "aab", "a", "bbb"}
	v := vocabularyOf(tokens...)
	for range 5 {
		rapid.Check(t, func(t *rapid.T) {
			rule, want := drawGrammar(t)
			// The smaller cache forgets after every operation.
			size := rapid.SampledFrom([]int64{1, 1 << 30}).Draw(t, "cache")
			g, err := NewCache(v, size).Compile(t.Context(), formatOf(rule))
			if err != nil {
				if err != errNoText || len(want) > 0 { //nolint:errorlint // It is not wrapped.
					t.Fatalf("%v, though it has the texts %v", err, want)
				}
				return
			}
			m, start := g.Begin()
			states, mask := map[string]State{"": start}, v.NewMask()
			for _, text := range shortTexts[1:] {
				last := len(text) - 1
				states[text] = m.After(states[text[:last]], int32(text[last]-'a'))
			}
			for _, text := range shortTexts {
				state := states[text]
				if state.Complete() != want[text] {
					t.Fatalf("%q is complete: %v; %v", text, state.Complete(), m.Err())
				}
				m.Mask(state, mask)
				if !state.Refused() && !state.Complete() && mask[0] == 0 {
					t.Fatalf("%q is a dead end; %v", text, m.Err())
				}
				for id, token := range tokens {
					if next, known := states[text+token]; known && mask.Has(int32(id)) == next.Refused() {
						t.Fatalf("after %q the mask has %q: %v", text, token, next.Refused())
					}
				}
			}
		})
	}
}
