package schema

import (
	"fmt"
	"strings"
	"testing"

	"hunch/internal/grammar/grammartest"
)

// each joins copies of a text, in which %[1]d is the copy's number and %[2]d the next.
func each(count int, format string) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = strings.NewReplacer("%[1]d", fmt.Sprint(i), "%[2]d", fmt.Sprint(i+1)).Replace(format)
	}
	return strings.Join(parts, ",")
}

// chain has definitions that each refer to the next as NEXT.
func chain(length int, link string) string {
	link = strings.ReplaceAll(link, "NEXT", `{"$ref":"#/$defs/%[2]d"}`)
	return fmt.Sprintf(`{"$ref":"#/$defs/0","$defs":{%s,"%d":{"type":"null"}}}`, each(length, `"%[1]d":`+link), length)
}

type refused struct{ schema, cause string }

func hostile() map[string]refused {
	return map[string]refused{
		"bytes":      {`{"title":"` + strings.Repeat("a", maxBytes) + `"}`, "the limit is 1048576"},
		"nesting":    {strings.Repeat(`{"not":`, 200) + `{}` + strings.Repeat(`}`, 200), "nests over 128"},
		"loop":       {`{"$ref":"#"}`, "may lead back to itself only"},
		"wide loop":  {`{"allOf":[` + each(1000, `{"$ref":"#"}`) + `]}`, "may lead back to itself only"},
		"long chain": {chain(2000, `{"items":NEXT}`), "over 1000 deep"},
		"doubling":   {chain(60, `{"allOf":[NEXT,NEXT]}`), "steps"},
		"negations":  {chain(60, `{"not":{"anyOf":[NEXT,{"not":NEXT}]},"oneOf":[NEXT,NEXT]}`), "steps"},
		"product": {
			`{"allOf":[` + each(40, `{"anyOf":[{"required":["%[1]d"]},{"required":["b%[1]d"]}]}`) + `]}`,
			"alt",
		},
		"dependents": {`{"dependentRequired":{` + each(40, `"a%[1]d":["b%[1]d"]`) + `}}`, "1024 alternatives"},
		"oneOf":      {`{"oneOf":[` + each(1000, `{"minimum":%[1]d,"maximum":%[2]d}`) + `]}`, "steps"},
		"regions":    {`{"patternProperties":{` + each(40, `"a%[1]d":{"minimum":%[1]d}`) + `}}`, "overlap"},
		"patterns":   {`{"properties":{` + each(3000, `"%[1]d":{"pattern":"%[1]d"}`) + `}}`, "over"},
		"matches": {
			`{"pattern":"1.{300}x","enum":[` + each(2000, `"`+strings.Repeat("%[1]d", 100)+`"`) + `]}`,
			"too long",
		},
		"searches": {
			`{"type":"string","anyOf":[` + each(200, `{"pattern":"a.{12}%[1]d$","not":{"pattern":"a"}}`) + `]}`,
			"simpl",
		},
		"classes": {`{"anyOf":[` + each(999, `{"pattern":"[%[1]d\\pL][\\pM\\pN]"}`) + `]}`, "over"},
		"tallies": {`{"allOf":[` + each(40, `{"contains":{"minimum":%[1]d}}`) + `]}`, "steps"},
		"counted": {`{"contains":{"const":1},"minContains":1000000}`, "deep"},
		"sizes":   {`{"properties":{` + each(2000, `"%[1]d":{}`) + `},"maxProperties":1000}`, "steps"},
		"long names": {
			`{"required":["` + strings.Repeat("a", 500_000) + `"],` +
				`"anyOf":[` + each(999, `{"maxProperties":%[1]d}`) + `]}`,
			"steps",
		},
		"digits":    {`{"enum":[` + each(50_000, `%[2]de340`) + `]}`, "steps"},
		"exponent":  {`{"maximum":1e999999999999999999999}`, "over 350 digits"},
		"multiples": {`{"allOf":[` + each(3000, `{"multipleOf":1%[1]d}`) + `]}`, "steps"},
		"addresses": {`{"$ref":"#a","$id":"` + strings.Repeat("a", 5000) + `"}`, "over 2048 bytes"},
	}
}

func TestHostileSchemasAreRefused(t *testing.T) {
	for name, c := range hostile() {
		if _, err := Parse([]byte(c.schema)); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s: %.300v", name, err)
		}
	}
}

func BenchmarkHostile(b *testing.B) {
	for name, c := range hostile() {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, _ = Parse([]byte(c.schema))
			}
		})
	}
}

func TestLargeSchemasCompile(t *testing.T) {
	tagged := `{"properties":{"tag":{"const":%[1]d},"a%[1]d":{"type":"string"},"b%[1]d":{"type":"null"}},` +
		`"required":["a%[1]d"]}`
	for _, c := range []struct{ schema, text string }{
		{`{"enum":[` + each(5000, `"%[1]d"`) + `]}`, `"4999"`},
		{`{"oneOf":[` + each(2000, `{"const":"%[1]d","title":"x"}`) + `]}`, `"999"`},
		{`{"anyOf":[` + each(2000, `{"const":%[1]d}`) + `]}`, `1999`},
		{`{"patternProperties":{` + each(30, `"^%[1]d-":{"const":%[1]d}`) + `}}`, `{"7-a":7,"9-":9}`},
		{`{"properties":{` + each(1000, `"%[1]d":{"type":"integer"}`) + `}}`, `{"7":1,"999":2,"a":null}`},
		{`{"required":[` + each(1000, `"%[1]d"`) + `]}`, `{` + each(1000, `"%[1]d":0`) + `}`},
		{`{"type":"object","oneOf":[` + each(12, tagged) + `]}`, `{"tag":11,"a11":"x","b11":null}`},
		{`{"type":"object","required":["tag"],"oneOf":[` + each(100, tagged) + `]}`, `{"tag":99,"a99":"x"}`},
		{`{"items":{"enum":[` + each(64, `"%[1]d-a"`) + `]},"uniqueItems":true}`, `[` + each(64, `"%[1]d-a"`) + `]`},
		{`{"maxLength":1e15,"minItems":100000000}`, `"a"`},
		{chain(100, `{"properties":{"a":NEXT,"b":NEXT},"required":["a"]}`), `{"a":{"a":null}}`},
	} {
		rule, err := compile(c.schema)
		if err != nil {
			t.Errorf("%.80s: %v", c.schema, err)
		} else if accepted, err := rule.Accepts(c.text); !accepted {
			t.Errorf("%.80s refuses %.80s: %v", c.schema, c.text, err)
		}
	}
}

func TestErrorsNameTheirPlace(t *testing.T) {
	for schema, start := range map[string]string{
		``:                          "#: the schema is not JSON",
		`{} {}`:                     "#: the schema is not JSON",
		`{"const":"\ud800"}`:        "#: the schema is not Unicode",
		"{\"const\":\"\xe9\"}":      "#: the schema is not Unicode",
		`[]`:                        "#: must be a schema",
		`{"properties":{"a/b":1}}`:  "#/properties/a~1b: must be a schema",
		`{"type":["null","int"]}`:   `#/type/1: "int" is no type`,
		`{"required":true}`:         "#/required: must be an array of the names",
		`{"minLength":-1}`:          "#/minLength: must be a whole number",
		`{"minimum":"1"}`:           "#/minimum: must be a number",
		`{"multipleOf":0}`:          "#/multipleOf: must be above 0",
		`{"multipleOf":1234567}`:    "#/multipleOf: cannot be enforced",
		`{"minProperties":2}`:       "#/minProperties: cannot be enforced",
		`{"pattern":"(a)\\1"}`:      "#/pattern: back references",
		`{"$dynamicRef":"#a"}`:      "#/$dynamicRef: cannot be enforced",
		`{"$ref":"#/$defs/a"}`:      `#/$ref: "#/$defs/a" is not in this schema`,
		`{"$ref":"other.json"}`:     `#/$ref: "other.json" is not in this schema`,
		`{"$schema":"urn:my:meta"}`: "#/$schema: only drafts",

		`{"items":{"uniqueItems":true}}`:                                  "#/items/uniqueItems: can be enforced only",
		`{"patternProperties":{"(":{}}}`:                                  "#/patternProperties/(: ",
		`{"anyOf":[{"properties":{}}],"unevaluatedProperties":false}`:     "#/unevaluatedProperties: cannot be",
		`{` + declares4 + `"not":{"items":{"const":1}}}`:                  "#/not/items/const: is no keyword",
		`{"$ref":"#a","$defs":{"b":{"$anchor":"a"},"c":{"$id":"#a"}}}`:    `#/$ref: "#a" names two`,
		`{"required":["a b"],"propertyNames":{"format":"uri-reference"}}`: "#/propertyNames: validators differ",
	} {
		if _, err := Parse([]byte(schema)); err == nil || !strings.HasPrefix(err.Error(), start) {
			t.Errorf("%s: %v", schema, err)
		}
	}
}

func TestSchemasWithoutValuesAreRefused(t *testing.T) {
	const inner = `{"type":"object","required":["a"],"properties":{"a":{"type":"number","minimum":2,"maximum":1}}}`
	for _, schema := range []string{
		`false`, `{"enum":[]}`, `{"not":{}}`, `{"oneOf":[{},{}]}`, inner,
		`{"type":"integer","minimum":0.1,"maximum":0.9}`,
		`{"type":"integer","minimum":1,"maximum":6,"multipleOf":7}`,
		`{"type":"string","pattern":"^a{3}$","maxLength":2}`,
		`{"type":"string","format":"uuid","maxLength":35}`,
		`{"type":"array","items":{"enum":[1,2]},"uniqueItems":true,"minItems":3}`,
		`{"type":"object","required":["a"],"additionalProperties":false}`,
		`{"type":"object","required":["a"],"properties":{"a":{"$ref":"#"}}}`,
	} {
		_, err := Parse([]byte(schema))
		if err == nil || !strings.HasPrefix(err.Error(), "#: no value") ||
			schema == inner && !strings.Contains(err.Error(), "none fits #/properties/a") {
			t.Errorf("%s: %v", schema, err)
		}
	}
}

func TestByteOrderMarkIsSkipped(t *testing.T) {
	if _, err := Parse([]byte("\ufeff{\r\n\"const\": \"\\\\ud800\\ud83d\\ude00\"\r\n}\r\n")); err != nil {
		t.Error(err)
	}
}

func TestDigitsCannotGoOnForEver(t *testing.T) {
	const largest = "18446744073709551615"
	for schema, fitting := range map[string]string{
		`{"type":"integer"}`:                   "-" + largest,
		`{"type":"integer","minimum":1}`:       largest,
		`{"type":"number"}`:                    "0." + largest,
		`{"type":"number","maximum":1}`:        "1.00000000000000000000",
		`{"type":"integer","minimum":1e25}`:    largest + "0000000",
		`{"type":"number","minimum":0.000001}`: "0." + largest,
	} {
		rule, err := Parse([]byte(schema))
		if err != nil {
			t.Fatal(err)
		}
		if !grammartest.Accepts(t, rule, fitting) || grammartest.Accepts(t, rule, fitting+"0") {
			t.Errorf("%s should be as long as a number of %s gets", fitting, schema)
		}
	}
}

// Their shortest texts are long, so only a search that heads for the end finds one in time.
func TestLongWaysToAnEndAreFound(t *testing.T) {
	for _, schema := range []string{
		`{"type":"string","pattern":".+[@].+[.]___","minLength":10,"maxLength":200}`,
		`{"type":"array","items":{"enum":["a","b","c","d","e","f","g","h","i","j"]},"uniqueItems":true,"minItems":10}`,
	} {
		rule, err := Parse([]byte(schema))
		if err != nil {
			t.Fatal(err)
		}
		grammartest.Walks(t, rule, 1, 10)
	}
}
