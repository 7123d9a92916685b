package regex_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
	"pgregory.net/rapid"

	"hunch/internal/grammar"
	"hunch/internal/grammar/grammartest"
	"hunch/internal/grammar/regex"
)

// The expected values are those of ECMA-262 with the flag u where the pattern is searched for, and else those of
// Python's fullmatch with re.ASCII, or of Rust where only it has the syntax.
func TestSyntax(t *testing.T) {
	const whole, search = false, true
	for _, c := range []struct {
		pattern string
		search  bool
		yes, no string // separated by |
	}{
		{`^.$`, search, "a|é|😀|\u0085", "\n|\r|\u2028|\u2029|a\n|"},
		{`.`, whole, "a|\r|\u2028", "\n|ab|\xff"},
		{`^\s$`, search, " |\v|\u00a0|\ufeff|\u2003|\u3000", "\u0085|\u200b|a"},
		{`^[^\S\n]$`, search, " |\u00a0", "\n|a"},
		{`\s`, whole, " |\v|\n", "\u00a0"},
		{`^\d\w$`, search, "1_", "٣a|1é"},
		{`^[^]$`, search, "\n|]", "|ab"},
		{`^[^][a]$`, search, "xa", "x"},
		{`a[]|b`, search, "b", "a|a]"},
		{`^[^]]+$`, search, "ab", "a]"},
		{`[][]+`, whole, "][", "a"},
		{`^[[a-z]*$`, search, "[a", "]"},
		{`[[:upper:]][[:^digit:]]`, whole, "Ab", "ab|A1"},
		{`[\w-.][+-\d][a-]`, whole, "---|.+a|a1a", ",+a|a,a"},
		{`\/\-\_\<\ [\b]`, whole, "/-_< \b", ""},
		{`\x41\u00e9\U0001F600\0\012\101`, whole, "Aé😀\x00\nA", ""},
		{`^\u{1F600}\ud83d\ude00[\ud83d\ude00-\ud83d\ude4f]\cJ$`, search, "😀😀🙏\n", "😀😀a\n"},
		{`^\p{Lu}\P{L}\p{Script=Greek}\p{Letter}$`, search, "É1λ字", "é1λ字|É1a字"},
		{`(?P<a>x)(?<b>y)(?#note)z`, whole, "xyz", "xy"},
		{`a{,2}`, whole, "|aa", "aaa"},
		{`a{x}{}]`, whole, "a{x}{}]", "a"},
		{`(?i:straße)k`, whole, "STRAßEk", "straßeK"},
		{"(?x) a + # many\n [ ] \\# ", whole, "aa #", "a#"},
		{`\Aa\Z`, whole, "a", "a\n"},
		{`^(?!foo).*`, search, "|fo|afoo", "foo|food"},
		{`^(?=.*\d)(?=.*[A-Z]).{4,}$`, search, "aB3d", "ab3d|aBcd|B3d"},
		{`^((?!mode)(?!Mode).)*$`, search, "|mod e", "a mode|Modes"},
		{`<(?:(?!-->).){0,50}-->`, whole, "<-->|<a--->", "<-->-->"},
		{`^(\d{1,3}(\.|$)){4}$`, search, "1.22.3.4|1.2.3.4.", "1.2.3|1234"},
		{`a{1500,2000}`, whole, strings.Repeat("a", 1500), strings.Repeat("a", 1499) + "|" + strings.Repeat("a", 2001)},
		{`(a{100}b){20}`, whole, strings.Repeat(strings.Repeat("a", 100)+"b", 20), strings.Repeat("a", 100) + "b"},
	} {
		rule, err := regex.Parse(c.pattern, regex.Options{Search: c.search})
		if err != nil {
			t.Errorf("%s: %v", c.pattern, err)
			continue
		}
		for want, texts := range map[bool]string{true: c.yes, false: c.no} {
			for text := range strings.SplitSeq(texts, "|") {
				if grammartest.Accepts(t, rule, text) != want {
					t.Errorf("%s on %q: want %v", c.pattern, text, want)
				}
			}
		}
	}
}

// drawPattern keeps to syntax that means the same to the references, on the letters of shortTexts.
func drawPattern(t *rapid.T, depth int, groups []string) string {
	pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "part") }
	var pattern string
	for range rapid.IntRange(0, 3).Draw(t, "parts") {
		counts := pick("", "", "", "*", "+", "?", "*?", "{2}", "{0,2}", "{2,}")
		switch kind := rapid.IntRange(0, 7).Draw(t, "kind"); {
		case kind < 3 && depth > 0:
			pattern += pick(groups...) + drawPattern(t, depth-1, groups) + ")" + counts
		case kind == 3:
			pattern += pick("^", "^", `\z`, `\z`, `\b`, `\B`, "(?m:^)", "(?m:$)")
		default:
			pattern += pick("a", "a", "B", ".", `\n`, "[^a]", `\w`, `\W`, "[a€]", "€") + counts
		}
		pattern += pick("", "", "", "|")
	}
	return pattern
}

func shortTexts() []string {
	texts := []string{""}
	for i := 0; utf8.RuneCountInString(texts[i]) < 4; i++ {
		for _, c := range "ab\n€" {
			texts = append(texts, texts[i]+string(c))
		}
	}
	return texts
}

// agree compares a pattern with a reference on all short texts, with characters spelled plainly or between marks.
func agree(t *rapid.T, groups []string, reference func(pattern string) func(text string) bool) {
	pattern, o := drawPattern(t, 3, groups), regex.Options{Search: rapid.Bool().Draw(t, "search")}
	form := "%c"
	if rapid.Bool().Draw(t, "spelled") {
		form, o.Spell = "a%c\n", func(ranges []rune) *grammar.Rule {
			return grammar.Sequence(grammar.Text("a"), grammar.Chars(ranges...), grammar.Text("\n"))
		}
	}
	rule, err := regex.Parse(pattern, o)
	if err != nil && strings.Contains(err.Error(), "inside this repeat") {
		t.Skip(err)
	} else if err != nil {
		t.Fatalf("%s: %v", pattern, err)
	}
	if !o.Search {
		pattern = `\A(?:` + pattern + `)\z`
	}
	matches := reference(pattern)
	for _, text := range shortTexts() {
		var spelled []byte
		for _, c := range text {
			spelled = fmt.Appendf(spelled, form, c)
		}
		if got, err := grammar.Matches(rule, string(spelled)); err != nil || got != matches(text) {
			t.Fatalf("%s on %q: got %v, %v", pattern, text, got, err)
		}
	}
}

func TestAgreesWithGo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		agree(t, []string{"(", "(?:", "(?i:", "(?s:"}, func(pattern string) func(string) bool {
			return regexp.MustCompile(pattern).MatchString
		})
	})
}

func TestLookaheadsAgreeWithBacktracking(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		agree(t, []string{"(?:", "(?=", "(?!"}, func(pattern string) func(string) bool {
			reference := regexp2.MustCompile(pattern)
			return func(text string) bool {
				found, _ := reference.MatchString(text) // it fails only by a time limit
				return found
			}
		})
	})
}

func TestWalksMatch(t *testing.T) {
	for _, pattern := range []string{
		`\w+@\w+\.com\n`, `((25[0-5]|(2[0-4]|1\d|[1-9]|)\d)\.?\b){4}`, `(?i)[^k-s]\p{Greek}{2,5}`, `(^a|b)c+($|,)`,
	} {
		rule, err := regex.Parse(pattern, regex.Options{})
		if err != nil {
			t.Fatal(err)
		}
		reference := regexp.MustCompile(`^(?:` + pattern + `)$`)
		for _, text := range grammartest.Walks(t, rule, 1, 50) {
			if !reference.MatchString(text) || !utf8.ValidString(text) {
				t.Errorf("%s let through %q", pattern, text)
			}
		}
	}
}

func TestLazyTerminalsEndAtTheirFirstChance(t *testing.T) {
	for _, pattern := range []string{`a.*?a`, `(?s).+?ab`, `[ab]{1,3}?[b€]`, `a.*?b|€(?:.|\n)*?\n\n`} {
		rule, _, err := regex.NewLexicon().Parse(pattern)
		if err != nil {
			t.Fatal(err)
		}
		lexer := regexp.MustCompile(`^(?:` + pattern + `)`)
		for _, text := range shortTexts()[1:] {
			if got, err := grammar.Matches(rule, text); err != nil || got != (lexer.FindString(text) == text) {
				t.Errorf("%s on %q: got %v, %v", pattern, text, got, err)
			}
		}
	}
}

// differences finds the syntax that Go reads in another way.
var differences = regexp.MustCompile(`\\[sS0-9Q]|\{[,0]|\[.*\[|\(\?.*[iU].*\\[pPW]`)

func FuzzParse(f *testing.F) {
	f.Add(`^(?:[a-z\d]+(,|$))*\b`, "a1,b")
	f.Add(`(?i)(?P<n>\x{e9}|[^\W_]){2,3}?`, "Éa")
	f.Add(`^(?!a)(?=.*\u0062)((?!cd).)*$`, "bc")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		_, _ = regex.Parse(pattern, regex.Options{Search: true})
		rule, err := regex.Parse(pattern, regex.Options{})
		if err != nil {
			return
		}
		got, pastLimit := grammar.Matches(rule, text)
		reference, err := regexp.Compile(`\A(?:` + pattern + `)\z`)
		if pastLimit != nil || err != nil || !utf8.ValidString(text) || differences.MatchString(pattern) {
			return
		}
		if got != reference.MatchString(text) {
			t.Errorf("%q on %q: got %v", pattern, text, got)
		}
	})
}
