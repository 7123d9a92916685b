package server

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"hunch/engine"
	"hunch/server/internal/job"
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
	if length := callForms[s.options.ToolCalls].IDLength(); length > 0 {
		chat.Messages = fitIDs(chat.Messages, length)
	}
	return s.engine.RenderChatContext(ctx, chat)
}

// fitIDs gives calls ids of the one length that a template takes. A history may have begun with another model.
func fitIDs(messages []engine.Message, length int) []engine.Message {
	fit := func(id string) string {
		if len(id) == length {
			return id
		}
		return fmt.Sprintf("%x", sha256.Sum256([]byte(id)))[:length]
	}
	messages = slices.Clone(messages)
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
	return messages
}
