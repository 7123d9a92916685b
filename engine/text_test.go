package engine

import "testing"

func TestTheTemplateCanTellNullContentFromEmptyContent(t *testing.T) {
	o := tiny(t)
	o.Device, o.ChatTemplate = "cpu", "{% for m in messages %}{{ m.content is defined }} {% endfor %}"
	turns := []Message{{Role: "assistant"}, {Role: "assistant", NullContent: true}}
	if got := must(mustOpen(t, o).RenderChat(Chat{Messages: turns}))(t); got != "True False " {
		t.Errorf("the prompt is %q", got)
	}
}
