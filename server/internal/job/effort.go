package job

import (
	"slices"
	"strings"

	"hunch/engine"
	"hunch/server/internal/wire"
)

var efforts = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}

// TakeEffort takes a field that says how hard to think, and tells the chat's template. Templates know it as
// reasoning_effort, or only as enable_thinking, which the chat's own variables may have settled.
func TakeEffort(o wire.Object, name string, chat *engine.Chat) {
	effort := wire.Field(o, name, "")
	if effort == "" {
		return
	}
	if !slices.Contains(efforts, effort) {
		o.Refuse(name, "is %.40q: use one of %s", effort, strings.Join(efforts, ", "))
	}
	SetThinking(chat, effort != "none")
	chat.Variables["reasoning_effort"] = effort
}

// SetThinking tells a chat's template whether the model is to think, unless the chat's variables already do.
func SetThinking(chat *engine.Chat, enabled bool) {
	if chat.Variables == nil {
		chat.Variables = map[string]any{}
	}
	if _, settled := chat.Variables["enable_thinking"]; !settled {
		chat.Variables["enable_thinking"] = enabled
	}
}
