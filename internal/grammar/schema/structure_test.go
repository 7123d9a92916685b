package schema

import "testing"

func TestArrays(t *testing.T) {
	checkExamples(t, []example{
		{
			`{"items":{"type":"null"},"minItems":1,"maxItems":2}`,
			`[null] | [null,null]`, `[] | [1] | [null,null,null]`, ``,
		},
		{`{"prefixItems":[{"const":1},{"const":2}],"items":{"const":3}}`, `[] | [1] | [1,2,3,3]`, `[2] | [1,2,2]`, ``},
		{`{` + declares7 + `"items":[{"const":1}],"additionalItems":false}`, `[] | [1]`, `[1,1]`, ``},
		{`{` + declares7 + `"items":{"const":1},"additionalItems":false}`, `[1,1]`, `[2]`, ``},
		{`{"type":"array","items":false}`, `[]`, `[1]`, ``},
		{`{"type":"array","contains":{"const":1}}`, `[1] | [2,1,3,1]`, `[] | [2]`, ``},
		{
			`{"contains":{"const":1},"minContains":2,"maxContains":3}`,
			`[1,2,1] | [1,1,1,"a"]`, `[1,2] | [1,1,1,1.0]`, ``,
		},
		{`{"items":{"enum":["a","ab",1]},"uniqueItems":true}`, `[] | ["ab", 1, "a"]`, `["a","a"] | [1, "a", 1]`, ``},
		{`{"uniqueItems":true,"maxItems":1}`, `[{}]`, `[1,1]`, ``},
		{`{"type":"array","not":{"items":{"type":"string"}}}`, `["a",1]`, `[] | ["a"]`, ``},
		{`{"allOf":[{"prefixItems":[{}]}],"unevaluatedItems":false}`, `[1]`, `[1,2]`, ``},
	})
}

func TestObjects(t *testing.T) {
	checkExamples(t, []example{
		{
			`{"required":["z","a"],"properties":{"b":{"type":"null"},"a":{"type":"integer"}}}`,
			`{"a":1,"z":2} | {"b":null,"a":1,"z":2,"ab":3,"":4}`,
			`{"a":1} | {"a":1,"z":2,"a":"x"} | {"a":1,"z":2,"\u0062":1}`, `{"z":2,"a":1}`,
		},
		{`{"properties":{"a":{},"b":false},"additionalProperties":false}`, `{} | {"a":1}`, `{"b":1} | {"c":1}`, ``},
		{`{"properties":{"\"\n":{"const":1}},"required":["\"\n"]}`, `{"\"\n":1}`, `{"\"\n":1,"\"\u000a":2}`, ``},
		{
			`{"properties":{"ab":{"maximum":5}},"patternProperties":{"^a":{"type":"integer"},"b$":{"minimum":2}},` +
				`"additionalProperties":{"type":"null"}}`,
			`{"ab":3,"a":0,"b":"x","acb":9,"c":null}`,
			`{"ab":1} | {"ab":6} | {"acb":1} | {"\u0061":null} | {"c":1}`, ``,
		},
		{`{"properties":{"abc":{}},"propertyNames":{"maxLength":2}}`, `{"ab":1}`, `{"abc":1} | {"xyz":1}`, ``},
		{`{"propertyNames":{"enum":["a","b"]}}`, `{"b":1,"a":2}`, `{"c":1}`, ``},
		{`{"minProperties":1,"maxProperties":2}`, `{"a":1} | {"a":1,"b":2}`, `{} | {"a":1,"b":2,"c":3}`, ``},
		{
			`{"properties":{"a":{},"b":{}},"minProperties":2}`,
			`{"a":1,"b":2} | {"b":1,"c":2}`, `{"a":1} | {"c":1,"c":2}`, ``,
		},
		{`{"dependentRequired":{"a":["b"]}}`, `{"b":1} | {"a":1,"b":2}`, `{"a":1}`, ``},
		{`{` + declares7 + `"dependencies":{"a":{"maxProperties":1}}}`, `{"a":1} | {"b":1,"c":2}`, `{"a":1,"b":2}`, ``},
		{`{"not":{"additionalProperties":{"type":"null"}}}`, `{"a":1}`, `{} | {"a":null} | {"a":1,"a":null}`, ``},
		{`{"allOf":[{"properties":{"a":{}}}],"unevaluatedProperties":false}`, `{"a":1}`, `{"b":1}`, ``},
	})
}

func TestCombinations(t *testing.T) {
	checkExamples(t, []example{
		{`{"anyOf":[{"type":"string","maxLength":1},{"type":"integer"}]}`, `"a" | 1`, `"ab" | null`, ``},
		{
			`{"allOf":[{"properties":{"a":{"minimum":1}},"additionalProperties":false},` +
				`{"properties":{"a":{"maximum":2},"b":{}}}]}`,
			`{"a":1}`, `{"a":0} | {"a":3} | {"b":1}`, ``,
		},
		{`{"oneOf":[{"type":"integer"},{"minimum":2}]}`, `1 | 2.5 | "a"`, `2 | 3.0 | 1.5`, ``},
		{`{"oneOf":[{"required":["a"]},{"required":["b"]}]}`, `{"a":1} | {"b":1,"c":2}`, `{} | {"a":1,"b":2} | 1`, ``},
		{
			`{"type":"object","required":["k"],"oneOf":[{"properties":{"k":{"const":1},"x":{"type":"null"}}},` +
				`{"properties":{"k":{"const":2}}}]}`,
			`{"k":1,"x":null} | {"k":2,"x":3}`, `{"k":1,"x":3} | {"k":3}`, ``,
		},
		{`{"type":"string","oneOf":[{"format":"ipv4"},{"format":"ipv6"}]}`, `"1.2.3.4" | "::1"`, `"a"`, ``},
		{`{"not":{"oneOf":[{"maximum":2},{"minimum":1}]}}`, `1.5 | null`, `0 | 3`, ``},
		{`{"if":{"minimum":10},"then":{"multipleOf":10},"else":{"const":1}}`, `20 | 1 | "a"`, `11 | 2`, ``},
		{`{"then":false,"else":false}`, `1`, ``, ``},
		{`{"not":{"const":{"a":[1]}}}`, `{} | {"a":[2]} | {"a":[1],"b":1} | 1`, `{"a":[1]} | {"a":[1.0]}`, ``},
	})
}

func TestReferences(t *testing.T) {
	checkExamples(t, []example{
		{`{"type":"array","items":{"$ref":"#"}}`, `[[],[[]]]`, `[[1]]`, ``},
		{`{"$ref":"#/$defs/a~1b%20~0/anyOf/1","$defs":{"a/b ~":{"anyOf":[{},{"const":1}]}}}`, `1`, `2`, ``},
		{`{"$ref":"#/$defs/a","maximum":2,"$defs":{"a":{"minimum":1}}}`, `1`, `0 | 3`, ``},
		{`{` + declares7 + `"$ref":"#/definitions/a","maximum":2,"definitions":{"a":{"minimum":1}}}`, `3`, `0`, ``},
		{`{"$ref":"#one","$defs":{"a":{"$anchor":"one","const":1},"unused":{"uniqueItems":true}}}`, `1`, `2`, ``},
		{`{` + declares4 + `"items":{"$ref":"#one"},"definitions":{"a":{"id":"#one","enum":[1]}}}`, `[1]`, `[2]`, ``},
		{
			`{"$id":"https://a.invalid/b/c","$ref":"d","$defs":{"x":{"const":1},` +
				`"d":{"$id":"/b/d","$ref":"#/$defs/x","$defs":{"x":{"const":2}}}}}`,
			`2`, `1`, ``,
		},
		{
			`{"allOf":[{"$ref":"#/$defs/a"},{"$ref":"#/$defs/b"}],"$defs":{` +
				`"a":{"type":"array","items":{"$ref":"#/$defs/a"}},"b":{"maxItems":1,"items":{"$ref":"#/$defs/b"}}}}`,
			`[[[]]]`, `[[[],[]]] | [[1]]`, ``,
		},
		{`{"type":"array","items":{"not":{"$ref":"#"}}}`, `[] | [1] | [[[]]]`, `[[]] | [[1]]`, ``},
	})
}
