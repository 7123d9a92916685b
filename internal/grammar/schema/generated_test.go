package schema

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The pools are small, so that keywords and values often bear on each other.
var (
	someKeys     = []string{`"a"`, `"b"`, `"ab"`, `"\n"`}
	someNumbers  = []string{`0`, `1`, `2`, `-1`, `6`, `10`, `0.5`, `-1.5`, `2.25`}
	someScalars  = append([]string{`null`, `true`, `false`, `""`, `"a"`, `"b"`, `"ab"`, `"é\n"`}, someNumbers...)
	somePatterns = []string{`"a"`, `"^a"`, `"b$"`, `"^[ab]*$"`, `"^.$"`, `"^ab$"`, `"\\n"`}
	someTypes    = []string{`"object"`, `"array"`, `"string"`, `"number"`, `"integer"`, `"boolean"`, `"null"`}
)

type drawer struct{ *rapid.T }

func (d drawer) one(of ...string) string { return rapid.SampledFrom(of).Draw(d.T, "") }

func (d drawer) some(least int, of []string, each func(string) string) string {
	parts := rapid.SliceOfNDistinct(rapid.SampledFrom(of), least, 3, rapid.ID).Draw(d.T, "")
	for i := 0; i < len(parts) && each != nil; i++ {
		parts[i] = each(parts[i])
	}
	return strings.Join(parts, ",")
}

func (d drawer) list(least int, item func() string) string {
	return "[" + d.some(least, someKeys, func(string) string { return item() }) + "]"
}

func (d drawer) object(keys []string, value func() string) string {
	return "{" + d.some(0, keys, func(key string) string { return key + ":" + value() }) + "}"
}

func (d drawer) value(depth int) string {
	inner := func() string { return d.value(depth - 1) }
	switch form := d.one("scalar", "array", "object"); {
	case depth > 0 && form == "array":
		return d.list(0, inner)
	case depth > 0 && form == "object":
		return d.object(someKeys, inner)
	}
	return d.one(someScalars...)
}

var keywordGroups = [][]string{
	{"type", "enum", "const"},
	{"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "pattern"},
	{"items", "prefixItems", "minItems", "maxItems", "contains", "maxContains", "uniqueItems", "unevaluatedItems"},
	{"properties", "required", "additionalProperties", "patternProperties", "minProperties", "maxProperties"},
	{"properties", "required", "propertyNames", "dependentRequired", "dependentSchemas", "unevaluatedProperties"},
	{"allOf", "anyOf", "oneOf", "not"},
	{"oneOf", "not", "if"},
}

// schema may refer to the whole only inside a property or an item.
func (d drawer) schema(depth int, inside bool) string {
	if depth == 0 {
		leaves := []string{`true`, `false`, `{"type":` + d.one(someTypes...) + `}`, `{"const":` + d.value(0) + `}`}
		if inside {
			leaves = append(leaves, `{"$ref":"#/$defs/whole"}`)
		}
		return d.one(leaves...)
	}
	var members []string
	seen := map[string]bool{}
	for range rapid.IntRange(1, 3).Draw(d.T, "") {
		if keyword := d.one(rapid.SampledFrom(keywordGroups).Draw(d.T, "")...); !seen[keyword] {
			seen[keyword] = true
			members = append(members, `"`+keyword+`":`+d.argument(keyword, depth, inside))
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

func (d drawer) argument(keyword string, depth int, inside bool) string {
	less := func() int { return rapid.IntRange(max(depth-2, 0), depth-1).Draw(d.T, "") }
	beside := func() string { return d.schema(less(), inside) }
	within := func() string { return d.schema(less(), true) }
	keys := func() string { return "[" + d.some(1, someKeys, nil) + "]" }
	switch keyword {
	case "type":
		return "[" + d.some(1, someTypes, nil) + "]"
	case "enum":
		return d.list(1, func() string { return d.value(1) })
	case "const":
		return d.value(2)
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		return d.one(someNumbers...)
	case "multipleOf":
		return d.one("1", "2", "3", "0.5", "0.75")
	case "pattern":
		return d.one(somePatterns...)
	case "uniqueItems":
		return "true"
	case "required":
		return keys()
	case "dependentRequired":
		return d.object(someKeys, keys)
	case "dependentSchemas":
		return d.object(someKeys, beside)
	case "properties":
		return d.object(someKeys, within)
	case "patternProperties":
		return d.object(somePatterns, within)
	case "prefixItems":
		return d.list(1, within)
	case "allOf", "anyOf", "oneOf":
		return d.list(1, beside)
	case "not":
		return beside()
	case "if":
		return beside() + `,"then":` + beside() + `,"else":` + beside()
	}
	if strings.HasPrefix(keyword, "min") || strings.HasPrefix(keyword, "max") {
		return d.one("0", "1", "2", "3")
	}
	return within()
}

func TestGeneratedSchemasAllowOnlyValidTexts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{t}
		schema := `{"$ref":"#/$defs/whole","$defs":{"whole":` + d.schema(3, false) + `}}`
		rule, err := compile(schema)
		if err != nil {
			t.Skip(err)
		}
		judge, err := newValidator(schema)
		if err == nil {
			_, err = judge.checkWalks(rule, rapid.Uint64().Draw(t, "seed"), 20)
		}
		if err != nil {
			t.Fatal(schema, err)
		}
		for i := range 30 + len(someScalars) {
			text, isScalar := someScalars[i%len(someScalars)], i < len(someScalars)
			if !isScalar {
				text = d.value(2)
			}
			accepted, err := rule.Accepts(text)
			if valid := judge.check(text) == nil; err != nil || accepted != valid && (accepted || isScalar) {
				t.Fatalf("%s: %s is valid: %v, accepted: %v, error: %v", schema, text, valid, accepted, err)
			}
		}
	})
}

// Beside a const, the order of keys does not matter, so the solver is held to be exact on objects too.
func TestGeneratedSchemasKeepValidConstants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{t}
		whole := d.schema(3, false)
		if strings.Contains(whole, "uniqueItems") {
			t.Skip("arrays that must repeat an item are left out")
		}
		for range 10 {
			text := d.value(2)
			schema := fmt.Sprintf(`{"const":%s,"$ref":"#/$defs/whole","$defs":{"whole":%s}}`, text, whole)
			judge, err := newValidator(schema)
			if err != nil {
				t.Fatal(err)
			}
			rule, err := compile(schema)
			if err != nil && !strings.Contains(err.Error(), "no value") {
				t.Skip(err)
			}
			accepted := false
			if err == nil {
				accepted, err = rule.Accepts(text)
			}
			if valid := judge.check(text) == nil; accepted != valid || (err == nil) != valid {
				t.Fatalf("%s is valid: %v, accepted: %v, error: %v", schema, valid, accepted, err)
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, schema := range []string{
		`{"properties":{"a":{"$ref":"#"},"b":{"format":"date"}},"required":["b"],"additionalProperties":false}`,
		`{"oneOf":[{"type":"integer","multipleOf":3},{"minimum":-1.5,"exclusiveMaximum":1e2}]}`,
		`{"prefixItems":[{"enum":[1,"a",[null]]}],"items":{"pattern":"^a+","maxLength":3},"contains":{"const":1}}`,
		`{"if":{"required":["a"]},"then":{"propertyNames":{"minLength":1}},"not":{"patternProperties":{"b":false}}}`,
		`{` + declares7 + `"items":[{"$ref":"#a"}],"definitions":{"a":{"$id":"#a","dependencies":{"a":["b"]}}}}`,
	} {
		f.Add(schema)
	}
	f.Fuzz(func(t *testing.T, schema string) {
		_, _ = ParseArguments([]byte(schema), tagged)
		ReadParameters([]byte(schema), false)
		rule, err := compile(schema)
		if err != nil {
			return
		}
		// The validator is stricter about annotations.
		if judge, err := newValidator(schema); err == nil {
			if _, err := judge.checkWalks(rule, 1, 4); errors.Is(err, errUnsound) {
				t.Fatal(err)
			}
		}
	})
}
