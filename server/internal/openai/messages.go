package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// takeChat takes what the chat template sees, and also returns its tools.
func takeChat(o wire.Object) (c *engine.Chat, tools []job.Tool) {
	c = &engine.Chat{Messages: takeMessages(o)}
	tools, c.Tools = takeTools(o)
	c.ContinueFinalMessage, c.Variables = wire.Field(o, "continue_final_message", false), takeVariables(o)
	c.OmitGenerationPrompt = !wire.Field(o, "add_generation_prompt", !c.ContinueFinalMessage)
	if c.ContinueFinalMessage && !c.OmitGenerationPrompt {
		o.Refuse("continue_final_message", "and add_generation_prompt are both true: set one of them")
	}
	job.TakeEffort(o, "reasoning_effort", c)
	return c, tools
}

// takeVariables leaves the values as they were written: a template prints 1.0 unlike 1, and keys in their order.
func takeVariables(o wire.Object) map[string]any {
	const name = "chat_template_kwargs"
	written, variables := o.Take(name), map[string]any{}
	if written != nil && !written.IsObject() {
		o.Refuse(name, "must be an object")
		return nil
	}
	for key, value := range written.Members() {
		variables[key] = json.RawMessage(value)
	}
	return variables
}

func takeMessages(o wire.Object) (messages []engine.Message) {
	o.EachObject("messages", o.Take("messages"), func(m wire.Object) {
		message := engine.Message{
			Role:        takeRole(m),
			NullContent: m.Peek("content") == nil,
			Content:     takeContent(m, "\n"),
			Name:        wire.Field(m, "name", ""),
			Reasoning:   cmp.Or(wire.Field(m, "reasoning_content", ""), wire.Field(m, "reasoning", "")),
			ToolCallID:  wire.Field(m, "tool_call_id", ""),
			ToolCalls:   takeCalls(m),
		}
		m.RefuseRest(unreadInMessage)
		messages = append(messages, message)
	})
	if messages == nil {
		o.Refuse("messages", "is missing or empty: give at least one message")
	}
	return messages
}

func takeRole(m wire.Object) string {
	role := wire.Field(m, "role", "")
	switch role {
	case "system", "user", "assistant", "tool":
	case "developer": // OpenAI's newer name for it, which templates do not know
		role = "system"
	default:
		m.Refuse("role", "is %.40q: use system, developer, user, assistant or tool", role)
	}
	return role
}

// takeContent reads a string, or joins a list of text parts.
func takeContent(m wire.Object, separator string) string {
	content := m.Take("content")
	if text, isText := content.Text(); isText || content == nil {
		return text
	}
	if !content.IsList() {
		m.Refuse("content", "must be a string or a list of text parts")
	}
	var texts []string
	m.EachObject("content", content, func(part wire.Object) {
		requireType(part, "text")
		texts = append(texts, wire.Required[string](part, "text"))
		part.RefuseRest(unreadInContentPart)
	})
	return strings.Join(texts, separator)
}

func requireType(o wire.Object, want string) {
	if kind := wire.Field(o, "type", ""); kind != want {
		o.Refuse("type", "is %.40q: only %q is supported", kind, want)
	}
}
