package schema

import (
	"strings"
	"testing"
)

// example has texts that are separated by " | ". The validator must agree on each.
type example struct {
	schema         string
	valid, invalid string
	leftOut        string // valid, but not allowed
}

func split(texts string) []string {
	if texts == "" {
		return nil
	}
	return strings.Split(texts, " | ")
}

func checkExamples(t *testing.T, examples []example) {
	for _, e := range examples {
		t.Run(e.schema, func(t *testing.T) {
			rule, judge := mustCompile(t, e.schema)
			check := func(texts string, valid, allowed bool) {
				for _, text := range split(texts) {
					if err := judge.check(text); (err == nil) != valid {
						t.Errorf("the validator disagrees on %s: %v", text, err)
					}
					if accepted, err := rule.Accepts(text); accepted != allowed || err != nil {
						t.Errorf("%s: accepted %v, error %v", text, accepted, err)
					}
				}
			}
			check(e.valid, true, true)
			check(e.invalid, false, false)
			check(e.leftOut, true, false)
			if judged, err := judge.checkWalks(rule, 1, 40); err != nil || judged == 0 {
				t.Errorf("after %d valid walks: %v", judged, err)
			}
		})
	}
}

func TestAnyValue(t *testing.T) {
	const values = `null | true | -0 | 1.5e-7 | "é\u00e9\ud83d\ude00\/" | [] | {} | [1,{"a":[null]}]`
	const broken = `nul | 01 | 1. | +1 | "\x" | "a | [1,] | {"a"} | {1:2} | NaN | ` + "\"\t\" | \"\xff\""
	checkExamples(t, []example{
		{`true`, values, broken, `"\ud83d" | "\ude00" | 1e400`},
		{`{}`, values, broken, ``},
		{`{"title":"x","default":1,"x-other":{"type":"string"},"format":"color"}`, values, broken, ``},
		{`{"type":"object"}`, `{} | {"a":{"b":1},"c":[]}`, `[] | 1`, ``},
		{`{"type":["integer","null"]}`, `1 | -20 | null`, `1.5 | "1"`, `1.0 | 1e2`},
		{`{"type":["integer","number","boolean"]}`, `1 | 1.5 | false`, `null`, ``},
	})
}

func TestWhiteSpace(t *testing.T) {
	checkExamples(t, []example{{
		schema: `{"properties":{"a":{"items":{"type":"integer"}},"b":{}}}`,
		valid: `{"a":[1,2],"b":{}} | {"a": [1, 2], "b": {}} | { "a": [ 1 ] } | ` +
			"{\n  \"a\": [\n    1,\n    2\n  ],\n  \"b\": {}\n} | {\n\t\"a\": [\n\t\t1\n\t]\n}",
		leftOut: ` {} | {}  | {"a" :[]} | {"a":[1 ,2]} | {"a":[1,  2]} | ` +
			"{\n\n\"b\":1} | {\n" + strings.Repeat(" ", maxIndent+1) + `"b":1}`,
	}})
}

func TestConstants(t *testing.T) {
	checkExamples(t, []example{
		{`{"enum":["a\n\"",1e2,-0.50,null,false]}`, `"a\n\"" | 100 | -0.5 | null | false`, `"a" | 0 | true`, `1e2`},
		{`{"const":{"a":[1,"b"],"c":{}}}`, `{"a": [1, "b"], "c": {}}`, `{"a":[1,"b"]} | {"a":[1],"c":{}}`, ``},
		{`{"enum":["ab","abc","xb",3],"maxLength":2,"pattern":"^a"}`, `"ab" | 3`, `"abc" | "xb"`, ``},
		{`{"enum":[1,2.5,4,6],"type":"integer","exclusiveMaximum":6}`, `1 | 4`, `2.5 | 6`, ``},
		{`{"enum":["2024-02-29","2023-02-29"],"format":"date"}`, `"2024-02-29"`, `"2023-02-29"`, ``},
		{`{"const":1,"const":2}`, `2`, `1`, ``},
	})
}

func TestStrings(t *testing.T) {
	checkExamples(t, []example{
		{
			`{"type":"string","minLength":2,"maxLength":3}`, `"ab" | "😀😀😀" | "\n\ud83d\ude00" | "\u0041bc"`,
			`"😀" | "\ud83d\ude00" | "\n" | "abcd"`, ``,
		},
		{`{"type":"string","pattern":"b+c"}`, `"abbcd" | "\nbc"`, `"ac" | "\bc"`, `"\u0062c"`},
		{`{"type":"string","pattern":"^[^a]\\\\\"$"}`, `"\u0001\\\"" | "é\\\""`, `"\u0061\\\"" | "b\""`, ``},
		{`{"type":"string","pattern":"^(ab)+$","minLength":3,"maxLength":5}`, `"abab"`, `"ab" | "ababab"`, ``},
		{`{"type":"string","not":{"enum":["a","é"]}}`, `"" | "ab"`, `"a" | "\u0061" | "\u00e9"`, ``},
		{`{"type":"string","not":{"pattern":"a"}}`, `"b"`, `"ba" | "\u0061"`, ``},
		{`{"type":"integer","pattern":"(a)\\1"}`, `1`, `"aa"`, ``},
	})
}

func TestNumbers(t *testing.T) {
	checkExamples(t, []example{
		{`{"type":"integer","minimum":-12,"maximum":305}`, `-12 | -0 | 0 | 99 | 305`, `-13 | 306 | 1000 | 007`, ``},
		{`{"type":"integer","minimum":0.5,"exclusiveMaximum":3}`, `1 | 2`, `0 | 3`, ``},
		{`{"type":"number","minimum":-1.25,"maximum":-0.05}`, `-1.250 | -1 | -0.05`, `-1.2501 | -0.049 | -0`, `-1e0`},
		{`{"type":"number","exclusiveMinimum":0}`, `0.000001 | 7`, `0 | -0 | 0.000 | 0e5`, ``},
		// As a float64, what is left out equals the bound.
		{`{"type":"number","exclusiveMaximum":1}`, `0.9999999999999999`, `1 | 1.0`, `0.99999999999999999`},
		{`{"type":"number","not":{"type":"integer"}}`, `0.5 | -1.01`, `1 | 1.0 | 1e2`, `1.0000000000000000001`},
		{`{"type":"integer","maximum":9223372036854775807}`, `9223372036854775807`, `9223372036854775808`, ``},
		{`{"type":"integer","exclusiveMinimum":1e20}`, `200000000000000000000`, `100000000000000000000`, ``},
		{`{"type":"number","maximum":1.7976931348623157e308,"minimum":0}`, `0 | 12.5`, `-1`, ``},
		{`{"type":"number","multipleOf":0.25}`, `-0.75 | 3 | 1.5 | 1.2500`, `0.1 | 1.251`, ``},
		{`{"type":"integer","multipleOf":1.5,"minimum":1,"maximum":10}`, `3 | 6 | 9`, `0 | 4.5 | 5 | 12`, ``},
		{`{"allOf":[{"multipleOf":4},{"multipleOf":6}]}`, `12 | -24.0`, `8 | 18`, ``},
		{`{"type":"integer","not":{"enum":[2,4]}}`, `1 | 3 | 5`, `2 | 4`, ``},
		{`{"type":"number","multipleOf":2,"not":{"not":{"type":"integer"}}}`, `2`, `3`, `2.0`},
		{`{` + declares4 + `"minimum":1,"exclusiveMinimum":true,"maximum":2}`, `1.1 | 2`, `1`, ``},
	})
}

const (
	declares4 = `"$schema":"http://json-schema.org/draft-04/schema#",`
	declares7 = `"$schema":"http://json-schema.org/draft-07/schema#",`
)
