package notation_test

import (
	"encoding/json"
	"go/parser"
	"regexp"
	"strings"
	"testing"

	"hunch/internal/grammar"
	"hunch/internal/grammar/grammartest"
	"hunch/internal/grammar/notation"
)

func parse(t *testing.T, text string) *grammar.Rule {
	t.Helper()
	rule, err := notation.Parse(text)
	if err != nil {
		t.Fatalf("%s\n%v", text, err)
	}
	return rule
}

// agree compares a grammar with a test of membership, on all texts of an alphabet up to a length, and on walks.
func agree(t *testing.T, text, alphabet string, longest int, member func(string) bool) {
	t.Helper()
	rule := parse(t, text)
	compiled, err := grammartest.Compile(rule)
	if err != nil {
		t.Fatalf("%s\n%v", text, err)
	}
	var try func(prefix string, left int)
	try = func(prefix string, left int) {
		if got, err := compiled.Accepts(prefix); err != nil || got != member(prefix) {
			t.Fatalf("%s\non %q: got %v, %v", text, prefix, got, err)
		}
		for _, c := range alphabet {
			if left > 0 {
				try(prefix+string(c), left-1)
			}
		}
	}
	try("", longest)
	for _, walked := range grammartest.Walks(t, rule, 1, 10) {
		if !member(walked) {
			t.Fatalf("%s\nlet through %q", text, walked)
		}
	}
}

// Each grammar is regular, so Go's regexp can judge it.
func TestSyntax(t *testing.T) {
	for _, c := range []struct{ grammar, same, alphabet string }{
		{`root ::= "a"* "b"+ "c"?`, `a*b+c?`, "abc"},
		{`root ::= "a"{2} | "b"{ 2, } | "c"{1,3} | "d"{3, -1}`, `aa|bb+|c{1,3}|ddd+`, "abcd"},
		{"\ufeff# ::\r\n root ::= (\r\n \"#\" # note\r\n | a-b.c\r\n )\r\n a-b.c ::=\r\n | \"//\"", `#||//`, "#/"},
		{`root ::= [^a-b\]] [\x41-\u0042é-] [#"]`, `[^ab\]][ABé-][#"]`, `a]Bé-#`},
		{`root ::= . [^] | "a" []`, `(?s)..`, "a\né"},
		{`root ::= "\xe9\n" | "\ud83d\ude00\U0001F600" | "\"\\\/\0"`, `é\n|😀😀|"\\/\x00`, "é\n😀\"\\/\x00"},
		{"root ::= \"a\nb\" ( )", `a\nb`, "ab\n"},
		{"root ::= x \"b\"\nx ::= \"a\" (= \"b\")", `ab`, "ab"},
		{"first ::= \"b\"\nroot ::= root first | \"a\"", `ab*`, "ab"},
		{`root ::= <a> "b"`, `<a>b`, "<a>b"},

		{"// a ::= b\nstart: \"::=\"", `::=`, ":="},
		{"?item.2: \"a\" -> one\n  | \"b\" -> two\n!start: item?\n?_other: \"c\"", `[ab]?`, "abc"},
		{"B: 'b'\nfirst: 'a' B [0-9]{1,2}\nsecond: 'c'", `ab\d\d?`, "ab1c"},
		{`start: ["a" "b"] "c" ~ 2 | "d"~1..3`, `(ab)?cc|d{1,3}`, "abcd"},
		{`start: "a.é"i | "b".."d" /\/b./is`, `(?i:a\.é)|[b-d]/(?is:b.)`, "A.ÉcB/\n"},
		{"start: /a # note\n b/x \\\n \"\\d\"", `ab\\d`, `ab\d `},
		{"start: A+\nA: B \"c\" | \"d\"\nB: /a|b/ ~ 2", `([ab]{2}c|d)+`, "abcd"},
		{"start: A\nA: \"a\" A | b\nb: \"b\"", `a*b`, "ab"},
		{"start: S\nS: \"'\" /.*?/ \"'\"", `'[^'\n]*'`, "'a\n"},
		{"start: l{\"a\", sep} l{B, \"\"}\nl{x, s}: x | l{x, s} s x\nsep: \",\"\nB: \"b\"", `a(,a)*b+`, "ab,"},
		{"start: x y\nx: \"a\"\ny: \"a\"\n%extend x: \"b\"\n%override y: \"c\"", `[ab]c`, "abc"},
		{"start: N W\n%import common.INT -> N\n%import common (WORD, INT)\nW: WORD", `\d+[A-Za-z]+`, "1a_"},
		{`start: "<" (%json {"enum": [1, 22]} | %json {"const": 3}) ">"`, `<(1|22|3)>`, "<>123"},
		{"start: A \"c\"\nA: \"a\" \"b\"\n%ignore \" \"\n%ignore /#+/", `[ #]*ab[ #]*c[ #]*`, "abc #"},
	} {
		agree(t, c.grammar, c.alphabet, 4, regexp.MustCompile(`^(?:`+c.same+`)$`).MatchString)
	}
}

func TestBalancedBrackets(t *testing.T) {
	balanced := func(text string) bool {
		for before := ""; before != text; {
			before, text = text, strings.NewReplacer("()", "", "[]", "").Replace(text)
		}
		return text == ""
	}
	agree(t, `root ::= ("(" root ")" | "[" root "]")*`, "()[]", 6, balanced)
	agree(t, "start: | start pair{\"(\", \")\"} | start pair{\"[\", \"]\"}\npair{l, r}: l start r", "()[]", 6, balanced)
}

func TestArithmeticIsGo(t *testing.T) {
	const arithmetic = `
		?start: sum
		?sum: product | sum "|" product -> or
		?product: atom | product "%" atom
		?atom: NAME | "!" atom | "(" sum ")"
		NAME: "x"+
		%import common.WS_INLINE
		%ignore WS_INLINE`
	agree(t, arithmetic, "x%!() ", 5, func(text string) bool {
		_, err := parser.ParseExpr(text)
		return err == nil && !regexp.MustCompile(`[x)] *\(`).MatchString(text) // a call
	})
}

func TestJSON(t *testing.T) {
	const ebnf = `
		root   ::= _ value _
		value  ::= "null" | number | string | "[" (root ("," root)* | _) "]" | "{" (member ("," member)* | _) "}"
		member ::= _ string _ ":" root
		number ::= "-"? ("0" | [1-9] [0-9]*) ("." [0-9]+)? ([eE] [-+]? [0-9]+)?
		string ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
		_      ::= [ \t\r\n]*`
	agree(t, ebnf, `[]{}":,0`, 4, func(text string) bool { return json.Valid([]byte(text)) })
}

// The expected values are those of lark 1.3.
func TestCommonTerminals(t *testing.T) {
	for name, c := range map[string]struct{ yes, no []string }{
		"NUMBER":         {[]string{"007", "1.", ".5", "1e5", "1.5E-3"}, []string{"-1", ".", "e5", "1e"}},
		"SIGNED_FLOAT":   {[]string{"+1.", "-1e5", ".5e+1"}, []string{"1", "--1.0"}},
		"ESCAPED_STRING": {[]string{`""`, `"a\"b"`, `"\\"`, `"\q"`}, []string{`"a"b"`, `"\"`, "\"\n\""}},
		"C_COMMENT":      {[]string{"/**/", "/*/ \n**/"}, []string{"/*/", "/**/*/", "/* **/ */"}},
		"NEWLINE":        {[]string{"\n", "\r\n\n"}, []string{"\r", ""}},
		"CNAME":          {[]string{"_", "a1"}, []string{"1a", "é"}},
	} {
		rule := parse(t, "start: "+name+"\n%import common."+name)
		for want, texts := range map[bool][]string{true: c.yes, false: c.no} {
			for _, text := range texts {
				if grammartest.Accepts(t, rule, text) != want {
					t.Errorf("%s on %q: want %v", name, text, want)
				}
			}
		}
	}
}

func TestIgnoredSpaceIsBounded(t *testing.T) {
	for _, start := range []string{`"a" "b"`, `"a" /c*/* ""* "b"`, "\"a\" E+ \"b\"\nE: \"c\"?"} {
		rule := parse(t, "%import common.WS\n%ignore WS\n%ignore \"\\u3000\"\nstart: "+start)
		most := strings.Repeat(" \n\t\u3000", 16)
		for _, form := range []string{"_ab", "a_b", "ab_"} {
			if !grammartest.Accepts(t, rule, strings.ReplaceAll(form, "_", most)) ||
				grammartest.Accepts(t, rule, strings.ReplaceAll(form, "_", most+" ")) {
				t.Errorf("%s: the bound at %s is not 64", start, form)
			}
		}
	}
}
