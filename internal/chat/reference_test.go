package chat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hunch/internal/hub"
)

// referenceTime is NOW in scripts/chat_reference.py.
var referenceTime = time.Date(2031, 3, 7, 15, 4, 9, 0, time.UTC)

// referenceCase is a line of what scripts/chat_reference.py wrote. Its template is a model's, a file's or Source.
type referenceCase struct {
	Name, Model, File, Source string

	Messages             []Message
	Tools, Kwargs        json.RawMessage
	AddGenerationPrompt  bool `json:"add_generation_prompt"`
	ContinueFinalMessage bool `json:"continue_final_message"`

	Prompt, Error string
}

// UnmarshalJSON tells null content from empty content.
func (m *Message) UnmarshalJSON(data []byte) error {
	type fields Message
	var given struct{ Content *string }
	err := errors.Join(json.Unmarshal(data, (*fields)(m)), json.Unmarshal(data, &given))
	m.NullContent = given.Content == nil
	return err
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func referenceCases(t testing.TB) []referenceCase {
	var cases []referenceCase
	for line := range bytes.Lines([]byte(readFile(t, "testdata/reference.jsonl"))) {
		var c referenceCase
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		if c.File != "" {
			c.Source = readFile(t, filepath.Join("testdata", c.File))
		}
		cases = append(cases, c)
	}
	if len(cases) == 0 {
		t.Fatal("no reference")
	}
	return cases
}

func loadFolder(t testing.TB, dir string) *Template {
	t.Helper()
	template, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func loadFiles(t testing.TB, files map[string]string) *Template {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return loadFolder(t, dir)
}

func loadSource(t testing.TB, source string) *Template {
	return loadFiles(t, map[string]string{
		"chat_template.jinja":   source,
		"tokenizer_config.json": `{"bos_token": "<|begin|>", "eos_token": {"content": "<|end|>"}, "pad_token": null}`,
	})
}

func (c referenceCase) template(t *testing.T) *Template {
	if c.Model == "" {
		return loadSource(t, c.Source)
	}
	if testing.Short() {
		t.Skip("-short: needs a download")
	}
	dir, err := hub.Resolve(t.Context(), c.Model, hub.Options{SkipWeights: true})
	if err != nil {
		t.Fatal(err)
	}
	return loadFolder(t, dir)
}

func TestEqualsTransformers(t *testing.T) {
	for _, c := range referenceCases(t) {
		t.Run(cmp.Or(c.Model, c.File)+"/"+c.Name, func(t *testing.T) {
			got, err := c.template(t).Render(c.Messages, Options{
				AddGenerationPrompt: c.AddGenerationPrompt, Tools: c.Tools,
				ContinueFinalMessage: c.ContinueFinalMessage,
				Kwargs:               c.Kwargs, Now: referenceTime,
			})
			if c.Error != "" {
				if err == nil || !strings.Contains(err.Error(), c.Error) {
					t.Errorf("got the error %v, want %q", err, c.Error)
				}
			} else if err != nil || got != c.Prompt {
				t.Errorf("%.100q\n got %q, %v\nwant %q", c.Source, got, err, c.Prompt)
			}
		})
	}
}
