package engine

import (
	"os"
	"path/filepath"
	"testing"
)

func TestATemplateThatCannotBeParsedStopsStartUp(t *testing.T) {
	o := tiny(t)
	o.Device = "cpu"
	if err := os.WriteFile(filepath.Join(o.Model, "chat_template.jinja"), []byte("\n{% if a %}"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := tryOpen(t, o)
	requireError(t, err, "chat_template.jinja", "line 2", "--chat-template")

	o.ChatTemplate = "{{ messages[0].content }}"
	if got := must(mustOpen(t, o).RenderChat(Chat{Messages: []Message{{Role: "user", Content: "Q"}}}))(t); got != "Q" {
		t.Errorf("the prompt is %q", got)
	}
}

func TestTheTemplateCanTellNullContentFromEmptyContent(t *testing.T) {
	o := tiny(t)
	o.Device, o.ChatTemplate = "cpu", "{% for m in messages %}{{ m.content is defined }} {% endfor %}"
	turns := []Message{{Role: "assistant"}, {Role: "assistant", NullContent: true}}
	if got := must(mustOpen(t, o).RenderChat(Chat{Messages: turns}))(t); got != "True False " {
		t.Errorf("the prompt is %q", got)
	}
}
