package server

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/turn"
	"hunch/server/internal/wire"
)

// render returns an input's text, which for a chat is what the template makes of it.
func (s *server) render(ctx context.Context, in job.Input) (string, error) {
	if in.Chat == nil {
		return in.Text, nil
	}
	chat := *in.Chat
	if wire.Value(chat.Tools).Depth() > job.MaxDepth {
		return "", refuse("tools", "tools are nested more than %d deep: flatten their schemas, as with $ref",
			job.MaxDepth)
	}
	return s.engine.RenderChatContext(ctx, s.fit(chat))
}

// fit rewords what the template would leave out of a chat, or the model would not understand.
func (s *server) fit(chat engine.Chat) engine.Chat {
	chat.Messages = slices.Clone(chat.Messages)
	switch calls := s.options.ToolCalls; {
	case calls == Harmony:
		chat.Messages, chat.SingleCalls, chat.Variables = oneSystem(chat.Messages), true, fitEffort(chat.Variables)
		thinkPrefaces(chat.Messages)
	case calls == Gemma4 && s.template.endsTurnAtPreface:
		thinkPrefaces(lastTurn(chat.Messages))
	case calls == Granite && !s.template.showsCalls:
		spellCalls(chat.Messages, turn.WriteGranite)
	case callForms[calls].IDLength() > 0:
		fitIDs(chat.Messages, callForms[calls].IDLength())
	}
	return chat
}

// oneSystem is for a template that drops every system message but the first. Those that follow it join it, and later
// ones become the user's. Clients send a system's and a developer's, and add reminders on the way.
func oneSystem(messages []engine.Message) []engine.Message {
	var leading []string
	for i := range messages {
		switch m := &messages[i]; {
		case m.Role != "system":
		case i == len(leading):
			leading = append(leading, m.Content)
		default:
			m.Role = "user"
		}
	}
	if len(leading) > 1 {
		messages = messages[len(leading)-1:]
		messages[0].Content = strings.Join(leading, "\n")
	}
	return messages
}

// fitEffort gives gpt-oss the nearest of the three efforts that it was taught. It cannot do without thinking.
func fitEffort(variables map[string]any) map[string]any {
	effort, given := variables["reasoning_effort"]
	switch {
	case effort == "none", effort == "minimal", !given && variables["enable_thinking"] == false:
		effort = "low"
	case effort == "xhigh", effort == "max":
		effort = "high"
	default:
		return variables
	}
	variables = maps.Clone(variables)
	variables["reasoning_effort"] = effort
	return variables
}

// thinkPrefaces adds the text before each message's calls to its reasoning, for a template that has no place for it.
func thinkPrefaces(messages []engine.Message) {
	for i := range messages {
		m := &messages[i]
		if m.ToolCalls == nil || m.Content == "" {
			continue
		}
		if m.Reasoning != "" {
			m.Reasoning += "\n"
		}
		m.Reasoning, m.Content = m.Reasoning+m.Content, ""
	}
}

// lastTurn is all that follows the user's last message.
func lastTurn(messages []engine.Message) []engine.Message {
	start := len(messages)
	for start > 0 && messages[start-1].Role != "user" {
		start--
	}
	return messages[start:]
}

// spellCalls moves each message's calls into its content.
func spellCalls(messages []engine.Message, write func([]turn.Call) string) {
	for i := range messages {
		m := &messages[i]
		var written []struct {
			Function struct{ Name, Arguments string }
		}
		if json.Unmarshal(m.ToolCalls, &written) != nil {
			continue // It has none.
		}
		calls := make([]turn.Call, len(written))
		for j, call := range written {
			calls[j] = turn.Call{Name: call.Function.Name, Arguments: call.Function.Arguments}
		}
		m.Content, m.ToolCalls = m.Content+write(calls), nil
	}
}

// fitIDs gives calls ids of the one length that a template takes. A history may have begun with another model.
func fitIDs(messages []engine.Message, length int) {
	fit := func(id string) string {
		if len(id) == length {
			return id
		}
		return fmt.Sprintf("%x", sha256.Sum256([]byte(id)))[:length]
	}
	for i := range messages {
		m := &messages[i]
		if m.Role == "tool" {
			m.ToolCallID = fit(m.ToolCallID)
		}
		var calls []map[string]json.RawMessage
		if json.Unmarshal(m.ToolCalls, &calls) != nil {
			continue // It has none.
		}
		for _, call := range calls {
			id, _ := wire.Value(call["id"]).Text()
			call["id"], _ = json.Marshal(fit(id))
		}
		m.ToolCalls, _ = json.Marshal(calls) // All of it was JSON.
	}
}
