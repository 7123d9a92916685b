package notation_test

import (
	"fmt"
	"strings"
	"testing"

	"hunch/internal/grammar"
	"hunch/internal/grammar/notation"
)

func TestErrorsGivePlaceAndCause(t *testing.T) {
	for _, c := range []struct{ grammar, want string }{
		{"# nothing", "line 1, column 1: the grammar has no rule"},
		{`root = "a"`, "line 1, column 1: expected a definition, name ::= ... (EBNF) or name: ... (Lark)"},
		{`main ::= "a"`, "add root ::= main"},
		{"root ::= a\na ::= \"é\" b", "line 2, column 11: b is not defined"},
		{"root ::= \"a\"\r\nroot ::= \"b\"", "line 2, column 1: root is defined twice"},
		{"root ::= (\"a\"\nb ::= \"b\"", "line 1, column 10: this ( is not closed: add ) before `b ::="},
		{`root ::= "a")`, "column 13: this ) closes nothing"},
		{`root ::= "a`, `column 10: this " is not closed`},
		{`root ::= "a\`, `column 10: this " is not closed`},
		{`root ::= [a`, "column 10: this [ is not closed"},
		{`root ::= "a\d"`, "column 12: this escape is not known"},
		{`root ::= [az-a]`, "column 12: the range 'z'-'a' runs backwards"},
		{`root ::= "a"{3,2}`, "column 13: the counts 3 and 2 are in the wrong order"},
		{`root ::= "a"{x}`, "column 13: these counts cannot be read"},
		{`root ::= "a"{99999999999999999999}`, "at most 1000000"},
		{`root ::= "a"+?`, "column 14: expected a name"},
		{`root ::= /a/`, "column 10: expected a name, \"text\", [a class] or (a group), and found `/a/`"},
		{`root ::= <[12]>`, "tokens cannot be given by their ids"},
		{`root ::= !<a>`, "cannot be negated"},
		{`root ::= TagDispatch(("a", b))`, "macros are not supported"},
		{"root ::= <a>\n<a> ::= \"a\"", "line 2, column 1: names have no angle brackets"},
		{`root[max_tokens=3] ::= "a"`, "options of a rule, such as [max_tokens=3], are not supported"},

		{"start: a\na ::= \"a\"", "line 2, column 1: the grammar starts as Lark"},
		{`start[stop="x"]: /.*/`, "options of a rule"},
		{"start: INT", "line 1, column 8: INT is not defined: define it, or in Lark add %import common.INT"},
		{"start: A\nA: \"a\" /b/ B\nB: /c(?<!d)/", "line 3, column 6: lookbehinds cannot be enforced"},
		{"start: /a\nb: /b/", "line 1, column 8: this / is not closed on its line"},
		{"start: \"a\nb: \"b\"", `line 1, column 8: this " is not closed`},
		{`start: "\x4"`, "column 9: this escape is not known"},
		{`start: "ab".."c"`, "column 8: a range runs from one character"},
		{`start: "a" ->`, "an alias needs a name"},
		{"start: A\nA: \"a\" A?\n%ignore \" \"", "line 2, column 1: A is a terminal"},
		{"start: \"a\"\n%ignore start", "line 2, column 9: what follows %ignore"},
		{"start: t{\"a\"}\nt{x, y}: x y", "t takes 2 arguments, and has 1 here"},
		{"%import common.NAME", "common has no NAME: it has CNAME, "},
		{"%import python.NAME", "only terminals of common"},
		{"start: %json {", "column 8: what follows %json is not JSON"},
		{`start: "a" %json {"type": "word"}`, "column 12: in this schema: "},
		{"%declare INDENT", "%declare has no text"},
		{"%llguidance {}", "%llguidance is not supported"},
		{`%extend a: "a"`, "a is not defined above"},
		{"start: \"\xff\"", "not valid UTF-8"},
	} {
		if _, err := notation.Parse(c.grammar); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s\ngot  %v\nwant %s", c.grammar, err, c.want)
		}
	}
}

// chain has lines in which %[1]d is the line's number and %[2]d the next.
func chain(line string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, line+"\n", i, i+1)
	}
	return text.String()
}

func TestLimits(t *testing.T) {
	for _, c := range []struct{ name, grammar, want string }{
		{"size", strings.Repeat("#", 1<<19+1), "the limit is 524288"},
		{"groups", "root ::= " + strings.Repeat("(", 5e5), "nested more than 1000 deep"},
		{"arguments", "start: " + strings.Repeat("t{", 2e5), "nested more than 1000 deep"},
		{"chained terminals", "start: T0\n" + chain("T%d: T%d", 2000), "nested more than 1000 deep"},
		{"chained rules", "root ::= r0\nr12000 ::= \"\"\n" + chain(`r%d ::= "a" r%d`, 12000), "nested more than"},
		{"doubling terminals", "start: T0\nT60: \"\"\n" + chain("T%d: T%d T%[2]d", 60), "too large"},
		{"endless template", "start: t{\"a\"}\nt{x}: x | t{(x x)}", "too large"},
		{"schemas", "start: " + strings.Repeat("%json {} ", 1001), "are over 1000"},
		{"many classes", "start: " + chain(`/[\pL%d]%d/`, 2000), "too complex"},
	} {
		rule, err := notation.Parse(c.grammar)
		if err == nil {
			_, err = grammar.IsEmpty(rule)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("root ::= (a | [^x-z\\]]{2,})+ \"\\u00e9\" # note\na ::= a . | <|t|> (= \"b\")", "aaé")
	f.Add("?start.1: t{A, \"b\"i} [N] -> x\nt{p, q}: p ~ 1..2 | q\nA: \"a\"..\"c\" /d*?e/s\n"+
		"%import common.INT -> N\n%ignore \" \"\n%extend A: 'f'", "B 12")
	f.Fuzz(func(t *testing.T, source, text string) {
		rule, err := notation.Parse(source)
		if err != nil {
			return
		}
		// Only a limit may stop a grammar that was read.
		_, err = grammar.Matches(rule, text)
		if err != nil && (strings.Contains(err.Error(), "not defined") || strings.Contains(err.Error(), "recursive")) {
			t.Errorf("%q: %v", source, err)
		}
	})
}
