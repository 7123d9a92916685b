package chat

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const toolFile = "additional_chat_templates/tool_use.jinja"

var question = []Message{{Role: "user", Content: "Q"}}

func TestWhichTemplateIsUsed(t *testing.T) {
	const named = `{"chat_template":[{"name":"tool_use","template":"T"},{"name":"default","template":"D"}]}`
	for _, c := range []struct {
		files       map[string]string
		tools, want string
	}{
		{map[string]string{"tokenizer_config.json": `{"chat_template":"C"}`}, "", "C"},
		{map[string]string{"tokenizer_config.json": `{"chat_template":"C"}`, "chat_template.jinja": "J\n"}, "", "J"},
		{map[string]string{"tokenizer_config.json": named}, "", "D"},
		{map[string]string{"tokenizer_config.json": named}, "[{}]", "T"},
		{map[string]string{"tokenizer_config.json": named, "chat_template.jinja": "J"}, "[{}]", "J"},
		{map[string]string{"chat_template.jinja": "J", toolFile: "F"}, "", "J"},
		{map[string]string{"chat_template.jinja": "J", toolFile: "F"}, "[{}]", "F"},
		{map[string]string{"tokenizer_config.json": named, toolFile: "F"}, "[{}]", "F"},
	} {
		got, err := loadFiles(t, c.files).Render(question, Options{Tools: json.RawMessage(c.tools)})
		if got != c.want || err != nil {
			t.Errorf("%v with the tools %q: got %q, %v, want %q", c.files, c.tools, got, err, c.want)
		}
	}
}

func TestReplace(t *testing.T) {
	template := loadSource(t, "the checkpoint's")
	for given, want := range map[string]string{
		"{{ bos_token }}{{ messages[0].content }}":  "<|begin|>Q",
		filepath.Join("testdata", "thinking.jinja"): "[user]\nQ<|end|>\n",
	} {
		if err := template.Replace(given); err != nil {
			t.Fatal(err)
		}
		if got, err := template.Render(question, Options{}); got != want || err != nil {
			t.Errorf("%s: got %q, %v, want %q", given, got, err, want)
		}
	}
	for given, want := range map[string]string{"typo.jinja": "typo.jinja", "{% if %}": "cannot be used"} {
		if err := template.Replace(given); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want %q", given, err, want)
		}
	}
}

func TestFaultsAreErrors(t *testing.T) {
	deep := json.RawMessage(strings.Repeat("[", 5000) + strings.Repeat("]", 5000))
	huge := json.RawMessage(`{"n": 1000000000000}`)
	wide := json.RawMessage(strings.Repeat("[", 190) + strings.Repeat("0,", 30_000) + "0" + strings.Repeat("]", 190))
	for _, c := range []struct {
		source  string
		options Options
		want    string
	}{
		{"", Options{}, "no chat template"},
		{"{% for m in messages %}", Options{}, "chat_template.jinja cannot be used"},
		{"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", Options{}, "deep"},
		{"{{ messages | map('pprint') }}", Options{}, "pprint is not supported"},
		{"{{ 1 is prime }}", Options{}, "prime with 0 arguments is not supported"},
		{"{{ '%5s' % 1 }}", Options{}, "the field %5s"},
		{"{{ '{:>5}'.format(1) }}", Options{}, "the field {:>5}"},
		{"{{ 1 // 0 }}", Options{}, "by zero"},
		{"{{ range(n) }}", Options{Kwargs: huge}, "limit of 100000 numbers"},
		{"{{ ('a' * n) | length }}", Options{Kwargs: huge}, "over the limit"},
		{"{{ ([0] * n) | length }}", Options{Kwargs: huge}, "over the limit"},
		{"{{ 'a' | indent(n) }}", Options{Kwargs: huge}, "over the limit"},
		{"a", Options{Tools: deep}, "tools is nested more than 200 deep"},
		{"a", Options{Tools: huge}, "tools must be a JSON array"},
		{"a", Options{Kwargs: deep}, "chat_template_kwargs is nested more than 200 deep"},
		{"{{ tools | tojson(indent=4) | length }}", Options{Tools: wide}, "over the limit"},
		{"{% for _ in range(100) %}{{ 'a' * 200000 }}{% endfor %}", Options{}, "over the limit"},
		{"{% for a in range(1420) %}{% for b in range(1420) %}{% endfor %}{% endfor %}", Options{}, "2000000 times"},
		{"{% for a in range(1420) %}{% for b in range(1420) if false %}{% endfor %}{% endfor %}", Options{}, "times"},
		{"a", Options{Kwargs: json.RawMessage(`{"messages":[]}`)}, "must not set messages"},
		{"a", Options{ContinueFinalMessage: true}, "cannot be continued"},
	} {
		_, err := loadSource(t, c.source).Render(question, c.options)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got the error %v, want %q", c.source, err, c.want)
		}
	}
}

func TestRenderingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := loadSource(t, "{% for m in messages %}{% endfor %}").RenderContext(ctx, question, Options{})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got the error %v", err)
	}
}

func BenchmarkRender(b *testing.B) {
	template := loadSource(b, readFile(b, filepath.Join("testdata", "thinking.jinja")))
	text := strings.Repeat("The ferry leaves at nine. ", 20)
	messages := slices.Repeat([]Message{{Role: "user", Content: text}, {Role: "assistant", Content: text}}, 50)
	for b.Loop() {
		if _, err := template.Render(messages, Options{AddGenerationPrompt: true}); err != nil {
			b.Fatal(err)
		}
	}
}
