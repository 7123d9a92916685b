package chat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTemplatesThatCannotBeParsedAreNamed(t *testing.T) {
	for source, want := range map[string]string{
		"a\n{% for m in messages %}":           "line 2: for has no endfor",
		"{% if a %}\n{% endfor %}":             "line 2: endfor comes before the end of the if of line 1",
		"{% endif %}":                          "line 1: endif has nothing to end",
		"\n\n{{ a b }}":                        "line 3: expected the end of the tag, and found b",
		"{{ (a }}":                             "expected ), and found the end of the tag",
		"{{ a + }}":                            "expected a value",
		"{{ a":                                 "never closed",
		"{% include 'other' %}":                "the statement include is not supported",
		"{{ 1.5 | round(0, 'ceil') }}":         `the filter round with "ceil" is not supported`,
		"{{ 1.5 | round(method='ceil') }}":     "the filter round with method",
		"{{" + strings.Repeat("(", 999) + "}}": "more than 200 deep",
		"a\ncaf\xe9 noir":                      "line 2: the text is not UTF-8",
	} {
		for _, file := range []string{"chat_template.jinja", toolFile} {
			err := loadFiles(t, map[string]string{file: source}).Err()
			for _, part := range []string{filepath.Base(file), want, "--chat-template"} {
				if err == nil || !strings.Contains(err.Error(), part) {
					t.Errorf("%.40q in %s: got the error %v, want %q", source, file, err, part)
				}
			}
		}
	}
}

func TestOnlyABrokenTemplateIsAFault(t *testing.T) {
	for config, broken := range map[string]bool{
		`{}`:                            false,
		`{"chat_template": null}`:       false,
		`{"chat_template": "{{ a }}"}`:  false,
		`{"chat_template": "{% if %}"}`: true,
		`{"chat_template": 1}`:          true,
		`{"chat_template": [{"name": "rag", "template": "{{"}]}`:      false,
		`{"chat_template": [{"name": "tool_use", "template": "{{"}]}`: true,
	} {
		template := loadFiles(t, map[string]string{"tokenizer_config.json": config})
		if err := template.Err(); (err != nil) != broken {
			t.Errorf("%s: got the error %v", config, err)
		}
		if err := template.Replace("{{ 1 }}"); err != nil || template.Err() != nil {
			t.Errorf("%s, replaced: got the errors %v and %v", config, err, template.Err())
		}
	}
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	utf8 := func(text string) string { return "\ufeff" + text }
	utf16 := func(text string) string {
		saved := []byte{0xff, 0xfe}
		for _, r := range text {
			saved = append(saved, byte(r), byte(r>>8))
		}
		return string(saved)
	}
	const source = "é{{ messages[0].content }}"
	for name, save := range map[string]func(string) string{"UTF-8 with a mark": utf8, "UTF-16": utf16} {
		path, replaced := filepath.Join(t.TempDir(), "own.jinja"), loadSource(t, "")
		if err := os.WriteFile(path, []byte(save(source+"\r\n")), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := replaced.Replace(path); err != nil {
			t.Fatal(err)
		}
		configured := map[string]string{"tokenizer_config.json": save(`{"chat_template": "` + source + `"}`)}
		for i, template := range []*Template{replaced, loadSource(t, save(source)), loadFiles(t, configured)} {
			if got, err := template.Render(question, Options{}); got != "éQ" || err != nil {
				t.Errorf("%s, template %d: got %q, %v", name, i, got, err)
			}
		}
	}
}

// FuzzCompile looks for templates that hang the rewriter, or make it or the engine's parser panic.
func FuzzCompile(f *testing.F) {
	for _, c := range referenceCases(f) {
		if c.Name == "snippet" {
			f.Add(c.Source)
		}
	}
	f.Fuzz(func(t *testing.T, source string) {
		err := compile("it", source).err
		if err != nil && strings.Contains(err.Error(), "the template failed: runtime") {
			t.Error(err)
		}
	})
}
