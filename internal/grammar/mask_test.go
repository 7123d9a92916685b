package grammar

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestCharsHasJustTheCharactersOfItsRanges(t *testing.T) {
	edges := []rune{0, 0x7f, 0x80, 0x7ff, 0x800, 0xfff, 0xd7ff, 0xe000, 0xffff, 0x10000, 0x3ffff, utf8.MaxRune}
	nearEdge := rapid.Custom(func(t *rapid.T) rune {
		r := rapid.SampledFrom(edges).Draw(t, "edge") + rapid.Int32Range(-70, 70).Draw(t, "offset")
		return min(max(r, 0), utf8.MaxRune)
	})
	anyRune := rapid.OneOf(nearEdge, rapid.Int32Range(0, utf8.MaxRune))
	rapid.Check(t, func(t *rapid.T) {
		ranges := rapid.SliceOfN(anyRune, 4, 4).Draw(t, "ranges")
		probes := rapid.SliceOfN(anyRune, 20, 20).Draw(t, "probes")
		for _, r := range ranges {
			probes = append(probes, r-1, r, r+1)
		}
		for _, r := range slices.DeleteFunc(probes, func(r rune) bool { return !utf8.ValidRune(r) }) {
			want := ranges[0] <= r && r <= ranges[1] || ranges[2] <= r && r <= ranges[3]
			if got, err := Matches(Chars(ranges...), string(r)); got != want || err != nil {
				t.Fatalf("%U: %v, %v", r, got, err)
			}
		}
	})
	for _, broken := range []string{"\xc0\x80", "\xe0\x80\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\x80", "\xc3"} {
		if got, _ := Matches(Chars(0, utf8.MaxRune), broken); got {
			t.Errorf("%q passes as a character", broken)
		}
	}
}

// motley has every byte, and tokens that are long, cut inside characters, or outside a slice by one character.
func motley() []string {
	random := rand.New(rand.NewPCG(1, 0))
	pieces := strings.Split("a a a b k e y z Z 0 7 _ é € 😀 \u2028 \x7f \" \\ \n , : }", " ")
	var tokens []string
	for b := range 256 {
		tokens = append(tokens, string([]byte{byte(b)}))
	}
	for len(tokens) < 1500 {
		var text string
		kinds := []int{3, 11, 15, len(pieces)}[random.IntN(4)]
		for range 1 + random.IntN([]int{4, 30}[random.IntN(2)]) {
			text += pieces[random.IntN(kinds)]
		}
		tokens = append(tokens, text[random.IntN(8)/7:len(text)-random.IntN(4)/3*min(len(text)-1, 1)])
	}
	return tokens
}

// A mask takes short cuts: slices, rows of alike bytes, and masks that were kept. Single derivatives take none.
func TestMasksHaveJustTheTokensThatLeaveAText(t *testing.T) {
	char := Choice(Chars(' ', '!', '#', '[', ']', utf8.MaxRune), Text(`\n`))
	body, quote := Repeat(char, 0, Unbounded), Text(`"`)
	word := Repeat(Chars('0', '9', 'A', 'Z', '_', '_', 'a', 'z'), 1, 9)
	tokens := motley()
	v := vocabularyOf(tokens...)
	for name, inside := range map[string]*Rule{
		"any string":         body,
		"bounded":            Repeat(char, 2, 7),
		"at the slice's end": Repeat(char, 0, slicedLength+2),
		"other keys":         Choice(Text("key"), Without(body, anyText([]string{"key", "ka"}))),
		"all but a prefix":   Without(body, Sequence(Text("ab"), body)),
		"a bounded search":   Both(Sequence(body, Text("k"), body), Repeat(char, 0, 5)),
		"words":              Sequence(word, Repeat(Sequence(Text("é"), word), 0, Unbounded)),
		"short or lower":     Choice(Repeat(char, 0, 2), Repeat(Chars('a', 'z'), 0, Unbounded)),
	} {
		t.Run(name, func(t *testing.T) {
			rule := Sequence(quote, inside, quote, Optional(Text(",")))
			m, start := begin(t, rule, v)
			var reference pool
			first, _ := newCompiler(&reference, v.isSpecial).compile(rule)
			random, mask := rand.New(rand.NewPCG(2, 0)), v.NewMask()
			for range 12 {
				state, at, text := start, first, ""
				for steps := 0; steps < 8 && !state.Refused(); steps++ {
					m.Mask(state, mask)
					var allowed []int32
					for id, token := range tokens {
						usable := token != "" && token != specialMark
						want := usable && derived(&reference, at, token) != reference.nothing
						if mask.Has(int32(id)) != want {
							t.Fatalf("after %q, %q should be allowed: %v", text, token, want)
						}
						if want && (len(token) < 4 || steps > 2) {
							allowed = append(allowed, int32(id))
						}
					}
					if len(allowed) == 0 {
						break
					}
					id := allowed[random.IntN(len(allowed))]
					state, at, text = m.After(state, id), derived(&reference, at, tokens[id]), text+tokens[id]
				}
			}
		})
	}
}

func derived(p *pool, n *node, text string) *node {
	p.within(compileSteps, func() {
		for i := range len(text) {
			n, _ = p.derive(n, text[i], false)
		}
	})
	return n
}

// allowedAfter lists the tokens of a mask after some others.
func allowedAfter(t *testing.T, r *Rule, tokens []string, before ...string) (allowed []string) {
	v := vocabularyOf(tokens...)
	m, state := begin(t, r, v)
	for _, token := range before {
		state = m.After(state, int32(slices.Index(tokens, token)))
	}
	mask := v.NewMask()
	m.Mask(state, mask)
	for id, token := range tokens {
		if mask.Has(int32(id)) {
			allowed = append(allowed, token)
		}
	}
	return allowed
}

func TestSpecialTokensComeOnlyWhereARuleAsks(t *testing.T) {
	tokens := []string{"<|call|>", "<|end|>", "<", "|call|>", "<b>", "x", "", "\xff"}
	call := Sequence(Avoiding("<|call|>"), Optional(Sequence(Tag("<|call|>"), Text("x"))))
	for name, c := range map[string]struct {
		rule         *Rule
		before, want string
	}{
		"its spelling":       {Text("<|call|>"), "", "<"},
		"any characters":     {Repeat(Chars(0, utf8.MaxRune), 0, Unbounded), "", "< |call|> <b> x"},
		"a special tag":      {Tag("<|call|>"), "", "<|call|>"},
		"another tag":        {Tag("<b>"), "", "< <b>"},
		"anything":           {Anything(), "", "<|call|> <|end|> < |call|> <b> x"},
		"before a call":      {call, "x", "<|call|> <|end|> < |call|> <b> x"},
		"a spelt-out tag":    {call, "<", "<|call|> <|end|> < <b> x"},
		"in a call":          {call, "x <|call|>", "x"},
		"through a token":    {Sequence(Through("<|call|>"), Text("x")), "<b> <|call|>", "x"},
		"through a spelling": {Sequence(Through("<|call|>"), Text("x")), "< |call|>", "x"},
	} {
		if got := strings.Join(allowedAfter(t, c.rule, tokens, strings.Fields(c.before)...), " "); got != c.want {
			t.Errorf("%s allows %q, want %q", name, got, c.want)
		}
	}
}

func TestThroughEndsAtTheFirstTag(t *testing.T) {
	first := regexp.MustCompile(`aab|bbb`)
	for _, text := range shortTexts {
		at := first.FindStringIndex(text)
		want := at != nil && at[1] == len(text) && text[at[0]:] == "aab"
		if got, err := Matches(Through("aab", "bbb"), text); got != want || err != nil {
			t.Errorf("%q is through the tag: %v, %v", text, got, err)
		}
		if got, err := Matches(Avoiding("aab", "bbb"), text); got != (at == nil) || err != nil {
			t.Errorf("%q avoids the tags: %v, %v", text, got, err)
		}
	}
}

func TestForcedSpellsWhatMustCome(t *testing.T) {
	tokens := []string{"n", "a", "m", "e", "na", "name", "names", "e:", ":", "<|call|>", "1"}
	v := vocabularyOf(tokens...)
	for _, c := range []struct {
		rule *Rule
		most int
		want string
	}{
		{Sequence(Text("name:"), Chars('0', '9')), 9, "name :"},
		{Sequence(Tag("<|call|>"), Text("name")), 9, "<|call|> name"},
		{Text("nanae:"), 2, "na na"},
		{anyText([]string{"name", "nana"}), 9, "na"},
		{Sequence(Text("e"), Optional(Text(":"))), 9, "e"},
		{Text("me?1"), 9, "m e"},
		{Chars('0', '9'), 9, ""},
	} {
		m, start := begin(t, c.rule, v)
		var got []string
		for _, id := range m.Forced(start, nil, c.most) {
			got = append(got, tokens[id])
		}
		if strings.Join(got, " ") != c.want || m.Forces(start) != (c.want != "") {
			t.Errorf("%q are forced, want %q", got, c.want)
		}
	}
}
