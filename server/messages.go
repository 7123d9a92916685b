package server

import (
	"encoding/json"
	"fmt"
	"strings"

	"hunch/engine"
)

// takeChat takes what the chat template sees.
func takeChat(o object) engine.Chat {
	return engine.Chat{
		Messages:             takeMessages(o),
		OmitGenerationPrompt: !field(o, "add_generation_prompt", true),
		Variables:            takeVariables(o),
	}
}

// takeVariables leaves the values as they were written: a template prints 1.0 unlike 1, and keys in their order.
func takeVariables(o object) map[string]any {
	variables := map[string]any{}
	for name, value := range field[map[string]json.RawMessage](o, "chat_template_kwargs", nil) {
		variables[name] = value
	}
	return variables
}

func takeMessages(o object) []engine.Message {
	list := field[[]json.RawMessage](o, "messages", nil)
	if len(list) == 0 {
		o.refuse("messages", "is missing or empty: give at least one message")
	}
	var messages []engine.Message
	for i := 0; i < len(list) && *o.err == nil; i++ {
		m := o.nested(fmt.Sprintf("messages[%d]", i), list[i])
		messages = append(messages, engine.Message{Role: takeRole(m), Content: takeContent(m)})
		m.refuseRest(unreadInMessage)
	}
	return messages
}

func takeRole(m object) string {
	role := field(m, "role", "")
	switch role {
	case "system", "user", "assistant":
	case "developer": // OpenAI's newer name for it, which templates do not know
		role = "system"
	default:
		m.refuse("role", "is %.40q: use system, developer, user or assistant", role)
	}
	return role
}

// takeContent reads a string, or a list of text parts and joins them with newlines.
func takeContent(m object) string {
	data := m.take("content")
	var text string
	if data == nil || json.Unmarshal(data, &text) == nil {
		return text
	}
	var parts []json.RawMessage
	if json.Unmarshal(data, &parts) != nil {
		m.refuse("content", "must be a string or a list of text parts")
	}
	var texts []string
	for i := 0; i < len(parts) && *m.err == nil; i++ {
		texts = append(texts, takePartText(m.nested(fmt.Sprintf("content[%d]", i), parts[i])))
	}
	return strings.Join(texts, "\n")
}

func takePartText(p object) string {
	if kind := field(p, "type", ""); kind != "text" {
		p.refuse("type", `is %.40q: only "text" parts are supported`, kind)
	}
	text := required[string](p, "text")
	p.refuseRest(unreadInContentPart)
	return text
}
