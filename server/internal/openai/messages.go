package openai

import (
	"cmp"
	"strings"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// takeChat takes what the chat template sees, and also returns its tools.
func takeChat(o wire.Object) (c *engine.Chat, tools []job.Tool) {
	c = &engine.Chat{Messages: takeMessages(o)}
	tools, c.Tools = takeTools(o)
	c.ContinueFinalMessage, c.Variables = wire.Field(o, "continue_final_message", false), job.TakeVariables(o)
	c.OmitGenerationPrompt = !wire.Field(o, "add_generation_prompt", !c.ContinueFinalMessage)
	if c.ContinueFinalMessage && !c.OmitGenerationPrompt {
		o.Refuse("continue_final_message", "and add_generation_prompt are both true: set one of them")
	}
	job.TakeEffort(o, "reasoning_effort", c)
	return c, tools
}

// takeMessages passes over keys that it has no use for. A history is the client's record, with its own notes in it.
func takeMessages(o wire.Object) (messages []engine.Message) {
	o.EachObject("messages", o.Take("messages"), func(m wire.Object) {
		role, empty := takeRole(m), m.Peek("content") == nil
		content, thinking := takeContent(m, "\n")
		content = cmp.Or(content, takeNote(m, "refusal"))
		messages = append(messages, engine.Message{
			Role:        role,
			Content:     content,
			NullContent: empty && content == "",
			Name:        takeNote(m, "name"),
			Reasoning:   cmp.Or(takeNote(m, "reasoning"), takeNote(m, "reasoning_content"), thinking),
			ToolCallID:  wire.Field(m, "tool_call_id", ""),
			ToolCalls:   takeCalls(m),
		})
		if role == "user" && empty {
			m.RefuseRest(nil) // What the user said is probably under a misspelt key.
		}
	})
	if messages == nil {
		o.Refuse("messages", "is missing or empty: give at least one message")
	}
	return messages
}

// takeNote takes a key that clients also have their own uses for, if it is a string.
func takeNote(m wire.Object, name string) string {
	text, _ := m.Take(name).Text()
	return text
}

func takeRole(m wire.Object) string {
	role := wire.Field(m, "role", "")
	switch role {
	case "system", "user", "assistant", "tool":
	case "developer": // OpenAI's newer name for it, which templates do not know
		role = "system"
	case "function": // and its older one
		role = "tool"
	default:
		m.Refuse("role", "is %.40q: use system, developer, user, assistant or tool", role)
	}
	return role
}

// takeContent reads a string, or joins a list of parts, some of which may be thinking.
func takeContent(m wire.Object, separator string) (text, thinking string) {
	content := m.Take("content")
	if text, isText := content.Text(); isText || content == nil {
		return text, ""
	}
	if !content.IsList() {
		m.Refuse("content", "must be a string or a list of text parts")
	}
	var texts, thoughts []string
	m.EachObject("content", content, func(part wire.Object) {
		switch kind := wire.Field(part, "type", ""); kind {
		case "text", "input_text", "output_text":
			texts = append(texts, wire.Required[string](part, "text"))
		case "refusal":
			texts = append(texts, takeNote(part, kind))
		case "thinking", "reasoning":
			thoughts = append(thoughts, cmp.Or(takeNote(part, kind), takeNote(part, "text")))
		default:
			part.Refuse("type", `is %.40q: only "text" is supported`, kind)
		}
	})
	return strings.Join(texts, separator), strings.Join(thoughts, separator)
}

func requireType(o wire.Object, want string) {
	if kind := wire.Field(o, "type", ""); kind != want {
		o.Refuse("type", "is %.40q: only %q is supported", kind, want)
	}
}
