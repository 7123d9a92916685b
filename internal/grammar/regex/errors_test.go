package regex_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hunch/internal/grammar"
	"hunch/internal/grammar/regex"
)

func TestErrorsNameTheConstruct(t *testing.T) {
	for pattern, want := range map[string]string{
		`é(a)\1`:                  "back references cannot be enforced: write out the alternatives (at character 5)",
		`(?<n>a)\k<n>`:            "back references",
		`(?P<n>a)(?P=n)`:          "back references",
		`(?<=a)b`:                 "lookbehinds",
		`(?<!a)b`:                 "lookbehinds",
		`(?>a)`:                   "atomic groups",
		`a++`:                     "possessive",
		`(a)(?(1)b|c)`:            "conditional groups",
		`a(?R)?`:                  "recursion",
		`(?z)a`:                   "kind of group",
		`(\bab)*`:                 "inside this repeat",
		`((?!ab)\w+)*`:            "inside this repeat",
		`(a|$){101}`:              "inside this repeat",
		`[a-z&&[^b]]`:             "operations on classes",
		`(a`:                      "( is never closed",
		`a)`:                      ") closes no group",
		`[a`:                      "[ is never closed",
		`[a-`:                     "[ is never closed",
		`*.go`:                    `nothing to repeat: write \*`,
		`a**`:                     "nothing to repeat",
		`a{3,2}`:                  "wrong order",
		`a{1000001}`:              "at most 1000000",
		`[z-a]`:                   "runs backwards",
		`a\`:                      "ends with a backslash",
		`\u12`:                    `\u is incomplete`,
		`\u{110000}`:              "past the last character",
		`\UFFFFFFFF`:              "past the last character",
		`\p{Klingon}`:             "name that is not known",
		`\G`:                      `\G is not supported`,
		"\xff":                    "not valid UTF-8",
		`a{99999999999999999999}`: "at most 1000000",
	} {
		for _, search := range []bool{false, true} {
			_, err := regex.Parse(pattern, regex.Options{Search: search})
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.40s: got %v, want %q", pattern, err, want)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	for _, c := range []struct{ name, pattern, want string }{
		{"size", strings.Repeat("a", 1<<16+1), "the limit is 65536"},
		{"depth", strings.Repeat("(", 60000), "nested more than 100 deep"},
		{"copies", "((((a|$){99}){99}){99}){99}", "too complex"},
		{"doubling", strings.Repeat("(", 90) + "a|^" + strings.Repeat(")*", 90), "too complex"},
		{"properties", strings.Repeat(`\pL`, 2000), "too complex"},
		{"folding", "(?i)" + strings.Repeat(`[\S]`, 2000), "too complex"},
	} {
		if _, err := regex.Parse(c.pattern, regex.Options{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
	}
}

func TestEachClassIsSpelledOnce(t *testing.T) {
	var spelled []string
	spell := func(ranges []rune) *grammar.Rule {
		spelled = append(spelled, fmt.Sprintf("%c", ranges))
		return grammar.Chars(ranges...)
	}
	if _, err := regex.Parse(`\d[0-9]+a[a]\x61(?i:b)[Bb]`, regex.Options{Spell: spell}); err != nil {
		t.Fatal(err)
	}
	if want := []string{"[0 9]", "[a a]", "[B B b b]"}; !slices.Equal(spelled, want) {
		t.Errorf("spelled %q, want %q", spelled, want)
	}
}
