package anthropic

import (
	"strings"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/turn"
	"hunch/server/internal/wire"
)

// billingLine opens Claude Code's system prompt. It changes with every request, so no prefix would ever be found again.
const billingLine = "x-anthropic-billing-header"

// takeChat takes the system prompt and the history. That is the client's record, so keys that mean nothing here are
// passed over.
func (d Dialect) takeChat(o wire.Object, tools []job.Tool) *engine.Chat {
	c := d.NewConversation()
	c.Say("system", takeSystem(o, "system"))
	o.EachObject("messages", o.Take("messages"), func(m wire.Object) { takeMessage(m, c) })
	chat := c.Chat(o, tools)
	if len(chat.Messages) == 0 || len(chat.Messages) == 1 && chat.Messages[0].Role == "system" {
		o.Refuse("messages", "is missing or empty: give at least one message")
		return chat
	}
	// A last message of the assistant's is the start of the reply.
	if last := chat.Messages[len(chat.Messages)-1]; last.Role == "assistant" && last.ToolCalls == nil {
		if last.Content == "" {
			chat.Messages = chat.Messages[:len(chat.Messages)-1]
		} else {
			chat.ContinueFinalMessage, chat.OmitGenerationPrompt = true, true
		}
	}
	return chat
}

func takeSystem(o wire.Object, name string) string {
	return withoutBilling(job.TakeText(o, name, func(block wire.Object) string {
		return withoutBilling(takeText(block))
	}))
}

func withoutBilling(text string) string {
	if strings.HasPrefix(text, billingLine) {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text
}

func takeMessage(m wire.Object, c *job.Conversation) {
	m.Require("content")
	switch role := wire.Field(m, "role", ""); {
	case role == "system":
		c.Say(role, takeSystem(m, "content"))
	case role != "user" && role != "assistant":
		m.Refuse("role", "is %.40q: use user, assistant or system", role)
	case m.Peek("content").IsList():
		m.EachObject("content", m.Take("content"), func(block wire.Object) { takeBlock(block, role, c) })
	default:
		c.Say(role, job.TakeText(m, "content", takeText))
	}
}

func takeBlock(block wire.Object, role string, c *job.Conversation) {
	switch kind, _ := block.Peek("type").Text(); role + " " + kind {
	case "assistant thinking":
		c.Think(wire.Field(block, "thinking", ""))
	case "assistant redacted_thinking": // Only the service that wrote it can read it.
	case "assistant tool_use":
		c.Call(turn.Call{
			ID: wire.Required[string](block, "id"), Name: wire.Required[string](block, "name"),
			Arguments: string(block.Take("input")),
		})
	case "user tool_result":
		c.Result(wire.Required[string](block, "tool_use_id"), job.TakeText(block, "content", takeResult))
	case "user thinking", "user tool_use", "assistant tool_result":
		block.Refuse("type", "is %q, which cannot be in a message of the %s", kind, role)
	default:
		c.Say(role, takeText(block))
	}
}

// takeResult names a tool that a search has found. The model has its definition already, as it has all.
func takeResult(block wire.Object) string {
	if kind, _ := block.Peek("type").Text(); kind == "tool_reference" {
		return wire.Required[string](block, "tool_name")
	}
	return takeText(block)
}

func takeText(block wire.Object) string {
	if kind := wire.Field(block, "type", ""); kind != "text" {
		block.Refuse("type", "is %.40q, which is not supported: the model reads only text", kind)
	}
	return wire.Required[string](block, "text")
}
