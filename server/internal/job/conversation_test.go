package job_test

import (
	"strings"
	"testing"

	"hunch/engine"
	"hunch/internal/model/modeltest"
	"hunch/server/internal/job"
	"hunch/server/internal/turn"
	"hunch/server/internal/wire"
)

func TestALateMessageStaysWhereItIs(t *testing.T) {
	const (
		show   = `{{ m.role }}:{{ m.content }}|`
		asUser = "system:A|user:B\nC|assistant:D|tool:E|user:F\nG|"
	)
	model := modeltest.Write(t, "llama", modeltest.Options{})
	for name, c := range map[string]struct{ template, want string }{
		"kept": {`{% for m in messages %}` + show + `{% endfor %}`,
			"system:A|user:B|system:C|assistant:D|tool:E|user:F|system:G|"},
		"nothing after a result": {`{% for m in messages %}{% if not loop.first and loop.previtem.role == 'tool' %}` +
			`{{ raise_exception('no') }}{% endif %}` + show + `{% endfor %}`,
			"system:A|user:B|system:C|assistant:D|tool:E\nF\nG|"},
		"refused": {`{% for m in messages %}{% if m.role == 'system' and not loop.first %}{{ raise_exception('no') }}` +
			`{% endif %}` + show + `{% endfor %}`, asUser},
		"dropped": {`{% for m in messages %}{% if m.role != 'system' or loop.first %}` + show +
			`{% endif %}{% endfor %}`, asUser},
		"moved": {`{% for top in [true, false] %}{% for m in messages %}{% if (m.role == 'system') == top %}` + show +
			`{% endif %}{% endfor %}{% endfor %}`, asUser},
	} {
		t.Run(name, func(t *testing.T) {
			e, err := engine.Open(t.Context(), engine.Options{Model: model, Device: "cpu", ChatTemplate: c.template})
			if err != nil {
				t.Fatal(err)
			}
			defer e.Close()
			conversation := job.Setup{Engine: e}.NewConversation()
			conversation.Say("system", "A")
			conversation.Say("user", "B")
			conversation.Say("system", "C")
			conversation.Say("assistant", "D")
			conversation.Result("1", "E")
			conversation.Say("user", "F")
			conversation.Say("system", "G")
			request, _ := wire.Parse([]byte("{}"))
			if got, err := e.RenderChat(*conversation.Chat(request, nil)); got != c.want || err != nil {
				t.Errorf("got %q (%v), want %q", got, err, c.want)
			}
		})
	}
}

func TestToolsAndCallsReachATemplateAtTheirSize(t *testing.T) {
	text := strings.Repeat("<", 1000)
	object := `{"a":"` + text + `"}`
	tools := job.ToolsForTemplate([]job.Tool{{Name: text, Description: text, Parameters: []byte(object)}})
	calls := job.CallsForTemplate([]turn.Call{{ID: text, Name: text, Arguments: object}})
	if len(tools) > 3100 || len(calls) > 3100 {
		t.Errorf("3,000 bytes of each became %d and %d", len(tools), len(calls))
	}
}
