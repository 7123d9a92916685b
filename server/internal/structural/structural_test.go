package structural

import (
	"strings"
	"testing"

	"hunch/internal/grammar"
	"hunch/internal/grammar/grammartest"
)

const (
	digit = `{"type": "json_schema", "json_schema": {"type": "integer", "minimum": 0, "maximum": 9}}`
	tags  = `"tags": [{"begin": "<f=a>", "content": ` + digit + `, "end": "</f>"},
		{"type": "tag", "begin": "<f=b>", "content": {"type": "any_text"}, "end": ["</f>", "!"]}]`
	triggered = `{"type": "triggered_tags", "triggers": ["<f="], ` + tags
)

func newer(format string) string { return `{"type": "structural_tag", "format": ` + format + `}` }

func TestFormats(t *testing.T) {
	for _, c := range []struct{ description, allowed, barred string }{
		{
			`{"type": "structural_tag", "triggers": ["<f="],
				"structures": [{"begin": "<f=a>", "schema": {"enum": [1]}, "end": "</f>"}]}`,
			"|a <f|x<f=a>1</f>y<f=a>1</f>", "<f=|<f=b>1</f>|<f=a>2</f>|<f=a>1|\xff",
		},
		{newer(triggered + `}`), "x|<f=b>y!z<f=a>1</f>", "<f=a>10</f>|<f=b>y"},
		{newer(triggered + `, "excludes": ["no"]}`), "yes", "no|no<f=a>1</f>"},
		{newer(triggered + `, "at_least_one": true}`), "<f=a>1</f>x<f=b>!", "x|x<f=a>1</f>"},
		{newer(triggered + `, "stop_after_first": true}`), "x|x<f=a>1</f>", "<f=a>1</f>x"},
		{newer(triggered + `, "at_least_one": true, "stop_after_first": true}`), "<f=a>1</f>", "|<f=b>!!"},
		{
			newer(`{"type": "tags_with_separator", "separator": ",", ` + tags + `}`),
			"|<f=a>1</f>,<f=b>x!", "x|<f=a>1</f>,|<f=b>x!y!",
		},
		{
			newer(`{"type": "sequence", "elements": [
				{"type": "optional", "content": {"type": "const_string", "value": "-"}},
				{"type": "plus", "content": {"type": "or", "elements": [
					{"type": "regex", "pattern": "[ab]"}, ` + digit + `]}},
				{"type": "star", "content": {"type": "grammar", "grammar": "root ::= \"(\" root? \")\""}}]}`),
			"a|-b1(())()", "|-|--a|c|a(",
		},
	} {
		rule, err := grammar.Read(Format([]byte(c.description)))
		if err != nil {
			t.Fatalf("%s: %v", c.description, err)
		}
		for want, texts := range map[bool]string{true: c.allowed, false: c.barred} {
			for text := range strings.SplitSeq(texts, "|") {
				if grammartest.Accepts(t, rule, text) != want {
					t.Errorf("%s allows %q: want %v", c.description, text, want)
				}
			}
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	nested := strings.Repeat(`{"type": "star", "content": `, 300) + digit + strings.Repeat("}", 300)
	for want, description := range map[string]string{
		"not valid JSON":         `{`,
		"format is missing":      `{"type": "structural_tag"}`,
		`format.type is "other"`: newer(`{"type": "other"}`),
		"more than 200 deep":     newer(nested),
		"format.excludes holds":  newer(`{"type": "any_text", "excludes": [""]}`),
		"format.style":           newer(`{"type": "json_schema", "json_schema": {}, "style": "xml"}`),
		"elements[0].pattern":    newer(`{"type": "or", "elements": [{"type": "regex", "pattern": "("}]}`),
		`begins the tag "<f=a>"`: newer(`{"type": "triggered_tags", "triggers": ["<g"], ` + tags + `}`),
		"are over 1000":          newer(`{"type":"or","elements":[` + strings.Repeat(digit+",", 1000) + digit + `]}`),
		"structures[0].schema":   `{"structures": [{"begin": "a", "schema": {"type": 1}, "end": "b"}]}`,
	} {
		if _, err := grammar.Read(Format([]byte(description))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200s: got %v, want %q", description, err, want)
		}
	}
}

func FuzzFormat(f *testing.F) {
	f.Add(newer(triggered + `}`))
	f.Add(`{"structures": [{"begin": "a", "end": "b"}], "triggers": ["a"]}`)
	f.Fuzz(func(t *testing.T, description string) {
		if rule, err := grammar.Read(Format([]byte(description))); err == nil {
			if _, err := grammar.IsEmpty(rule); err != nil && strings.Contains(err.Error(), "not defined") {
				t.Error(err)
			}
		}
	})
}
