package chat

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// oneCallATurn prints each message as its content and the name of its call.
const oneCallATurn = `{% for m in messages %}{% if m.tool_calls | length > 1 %}{{ raise_exception("One!") }}{% endif %}
{{- m.reasoning }}{{ m.content }}{{ m.tool_calls | map(attribute="function.name") | join }};{% endfor %}`

// calling is a turn with a call named a, b and so on for each id.
func calling(ids ...string) Message {
	var calls []string
	for i, id := range ids {
		calls = append(calls, fmt.Sprintf(`{"id": %q, "function": {"name": "%c"}}`, id, 'a'+i))
	}
	return Message{Role: "assistant", ToolCalls: json.RawMessage("[" + strings.Join(calls, ",") + "]")}
}

func answering(id, content string) Message {
	return Message{Role: "tool", ToolCallID: id, Content: content}
}

func TestEachCallIsFollowedByItsResults(t *testing.T) {
	talking := calling("x", "y")
	talking.ReasoningContent, talking.Content = "Hm.", "Wait."
	template := loadSource(t, oneCallATurn)
	for want, messages := range map[string][]Message{
		"a;1;b;c;3;Q;":   {calling("x", "y", "z"), answering("z", "3"), answering("x", "1"), question[0]},
		"a;1;b;2;3;":     {calling("", ""), answering("", "1"), answering("", "2"), answering("", "3")},
		"a;1;b;2;":       {calling("x", "x"), answering("x", "1"), answering("x", "2")},
		"a;b;2;a;3;b;":   {calling("x", "y"), answering("y", "2"), calling("y", "x"), answering("y", "3")},
		"Hm.Wait.a;b;Q;": {talking, question[0]},
	} {
		if got, err := template.Render(messages, Options{}); got != want || err != nil {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}

func TestARefusalThatNoRewordingMeetsIsReported(t *testing.T) {
	template := loadSource(t, oneCallATurn+`{{ raise_exception("No system message.") }}`)
	_, err := template.Render([]Message{calling("x", "y")}, Options{})
	if err == nil || !strings.Contains(err.Error(), "No system message.") {
		t.Errorf("got the error %v", err)
	}
}

func TestArgumentsThatAreNoObjectCountAsNone(t *testing.T) {
	render := func(arguments string) (string, error) {
		calls := fmt.Sprintf(`[{"function": {"arguments": %q}}]`, arguments)
		return loadSource(t, "{{ messages[0].tool_calls[0].function.arguments | tojson }}").
			Render([]Message{{Role: "assistant", ToolCalls: json.RawMessage(calls)}}, Options{})
	}
	for _, arguments := range []string{"", "null", `{"cut": "sho`, "[1]", "ring()"} {
		if got, err := render(arguments); got != "{}" || err != nil {
			t.Errorf("%q: got %q, %v", arguments, got, err)
		}
	}
	_, err := render(strings.Repeat(`{"a":`, 300) + "1" + strings.Repeat("}", 300))
	if err == nil || !strings.Contains(err.Error(), "arguments is nested more than 200 deep") {
		t.Errorf("got the error %v", err)
	}
}
