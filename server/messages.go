package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"hunch/engine"
)

// takeChat takes what the chat template sees.
func takeChat(o object) engine.Chat {
	chat := engine.Chat{
		Messages:             takeMessages(o),
		Tools:                takeTools(o),
		ContinueFinalMessage: field(o, "continue_final_message", false),
		Variables:            takeVariables(o),
	}
	chat.OmitGenerationPrompt = !field(o, "add_generation_prompt", !chat.ContinueFinalMessage)
	if chat.ContinueFinalMessage && !chat.OmitGenerationPrompt {
		o.refuse("continue_final_message", "and add_generation_prompt are both true: set one of them")
	}
	return chat
}

// takeVariables leaves the values as they were written: a template prints 1.0 unlike 1, and keys in their order.
func takeVariables(o object) map[string]any {
	variables := map[string]any{}
	for name, value := range field[map[string]json.RawMessage](o, "chat_template_kwargs", nil) {
		variables[name] = value
	}
	return variables
}

// eachObject reads the elements of a list, up to the first fault.
func (o object) eachObject(name string, list []json.RawMessage, read func(object)) {
	for i := 0; i < len(list) && *o.err == nil; i++ {
		read(o.nested(fmt.Sprintf("%s[%d]", name, i), list[i]))
	}
}

func takeMessages(o object) (messages []engine.Message) {
	list := field[[]json.RawMessage](o, "messages", nil)
	if len(list) == 0 {
		o.refuse("messages", "is missing or empty: give at least one message")
	}
	o.eachObject("messages", list, func(m object) {
		messages = append(messages, engine.Message{
			Role:       takeRole(m),
			Content:    takeContent(m, "\n"),
			Name:       field(m, "name", ""),
			Reasoning:  cmp.Or(field(m, "reasoning_content", ""), field(m, "reasoning", "")),
			ToolCalls:  takeToolCalls(m),
			ToolCallID: field(m, "tool_call_id", ""),
		})
		m.refuseRest(unreadInMessage)
	})
	return messages
}

func takeRole(m object) string {
	role := field(m, "role", "")
	switch role {
	case "system", "user", "assistant", "tool":
	case "developer": // OpenAI's newer name for it, which templates do not know
		role = "system"
	default:
		m.refuse("role", "is %.40q: use system, developer, user, assistant or tool", role)
	}
	return role
}

// takeContent reads a string, or joins a list of text parts.
func takeContent(m object, separator string) string {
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
	m.eachObject("content", parts, func(part object) {
		requireType(part, "text")
		texts = append(texts, required[string](part, "text"))
		part.refuseRest(unreadInContentPart)
	})
	return strings.Join(texts, separator)
}

func requireType(o object, want string) {
	if kind := field(o, "type", ""); kind != want {
		o.refuse("type", "is %.40q: only %q is supported", kind, want)
	}
}
