package schema

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"hunch/internal/grammar"
	"hunch/internal/grammar/grammartest"
)

var (
	word   = grammar.Repeat(grammar.Chars('a', 'z'), 1, grammar.Unbounded)
	tagged = Syntax{
		Member: func(name, value *grammar.Rule) *grammar.Rule {
			return grammar.Sequence(text("<"), name, text(">"), value, text("\x00"))
		},
		Name: word,
		Raw:  grammar.Avoiding("\x00"),
	}
	keywordArguments = Syntax{
		Member:    func(name, value *grammar.Rule) *grammar.Rule { return grammar.Sequence(name, text("="), value) },
		Separator: text(", "),
		Python:    true,
	}
)

func mustParseArguments(t *testing.T, schema string, syntax Syntax) *grammar.Rule {
	t.Helper()
	rule, err := ParseArguments([]byte(schema), syntax)
	if err != nil {
		t.Fatal(err)
	}
	return rule
}

func TestPythonArguments(t *testing.T) {
	rule := mustParseArguments(t, `{"properties":{"a":{"type":"boolean"},"b":{"type":"string"},"c":{}}}`,
		keywordArguments)
	for arguments, want := range map[string]bool{
		``: true, `a=True`: true, `a=False, b="x\n", c={"d": [None, 1]}`: true,
		`a=true`: false, `c=[null]`: false, `b=x`: false, `b="\/"`: false, `a=True, `: false, `d=1`: false,
	} {
		if grammartest.Accepts(t, rule, arguments) != want {
			t.Errorf("%s: want %v", arguments, want)
		}
	}
}

func TestRawArgumentsReadBackValid(t *testing.T) {
	argument := regexp.MustCompile("<([a-z]+)>([^\x00]*)\x00")
	for _, schema := range []string{
		`{"properties":{"a":{"type":"string","maxLength":2},"b":{"type":"integer"}},"required":["a"]}`,
		`{"properties":{"a":{"anyOf":[{"pattern":"^[0-9e-]{1,3}$","type":"string"},{"const":7}]}},"required":["a"]}`,
		`{"properties":{"a":{"enum":["null","[1]","{","true",true,[2],{"b":"c"}]}},"required":["a"]}`,
		`{"anyOf":[{"properties":{"a":{"const":1}}},{"additionalProperties":{"enum":["2","x"]}}]}`,
		`{"patternProperties":{"^a":{"const":1}},"additionalProperties":{"enum":["2","x"]}}`,
		`{"$ref":"#/$defs/a","$defs":{"a":{"properties":{"a":{"$ref":"#"},"b":{"format":"date"}},"type":"object"}}}`,
	} {
		_, judge := mustCompile(t, schema)
		parameters := ReadParameters([]byte(schema), false)
		for _, arguments := range grammartest.Walks(t, mustParseArguments(t, schema, tagged), 1, 100) {
			var members []string
			for _, found := range argument.FindAllStringSubmatch(arguments, -1) {
				name, value := found[1], []byte(found[2])
				if parameters.IsString(name, found[2]) {
					value, _ = json.Marshal(found[2])
				}
				members = append(members, `"`+name+`":`+string(value))
			}
			if err := judge.check("{" + strings.Join(members, ",") + "}"); err != nil {
				t.Errorf("%s: %q: %v", schema, arguments, err)
			}
		}
	}
}

func TestParametersTellStrings(t *testing.T) {
	p := ReadParameters([]byte(`{"properties":{"s":{"enum":["1"]},"n":{"type":"integer"},`+
		`"o":{"anyOf":[{"type":"string"},{"type":"null"}]},"u":{"type":"array","uniqueItems":true}}}`), false)
	for _, c := range []struct {
		name, text       string
		isString, always bool
	}{
		{"s", "1", true, true}, {"n", "1", false, false}, {"u", "[]", false, false},
		{"o", "null", false, false}, {"o", "1", true, false}, {"o", "[a]", true, false},
		{"other", "-1e3", false, false}, {"other", "{}", false, false}, {"other", "1 2", true, false},
	} {
		if p.IsString(c.name, c.text) != c.isString || p.AlwaysString(c.name) != c.always {
			t.Errorf("want %+v", c)
		}
	}
	if p := ReadParameters([]byte(`{"type":`), true); !p.IsString("a", "null") || p.IsString("a", "None") {
		t.Error("a schema that cannot be read must leave every type open")
	}
}

func TestArgumentsMustBeAnObject(t *testing.T) {
	if _, err := ParseArguments([]byte(`{"type":"string"}`), tagged); err == nil {
		t.Error("no error")
	}
}
