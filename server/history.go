package server

import (
	"context"
	"encoding/json"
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
	text, err := s.engine.RenderChatContext(ctx, chat)
	// Llama 3's template refuses a message with two calls, which the model itself writes.
	if err != nil && slices.ContainsFunc(chat.Messages, hasSeveralCalls) {
		chat.Messages = oneCallEach(chat.Messages)
		return s.engine.RenderChatContext(ctx, chat)
	}
	return text, err
}

func hasSeveralCalls(m engine.Message) bool { return wire.Value(m.ToolCalls).Len() > 1 }

// oneCallEach retells a history as if each call had been made alone, and answered before the next.
func oneCallEach(messages []engine.Message) (retold []engine.Message) {
	for len(messages) > 0 {
		m := messages[0]
		if messages = messages[1:]; !hasSeveralCalls(m) {
			retold = append(retold, m)
			continue
		}
		count := 0
		for count < len(messages) && messages[count].Role == "tool" {
			count++
		}
		retold, messages = append(retold, interleave(m, messages[:count])...), messages[count:]
	}
	return retold
}

// interleave puts each result after the call with its id. One that has no such id goes by its place.
func interleave(m engine.Message, results []engine.Message) []engine.Message {
	var exchanges [][]engine.Message
	places := map[string]int{}
	for call := range wire.Value(m.ToolCalls).Elements() {
		var named struct{ ID string }
		_ = json.Unmarshal(call, &named) // A call may lack one.
		if _, repeated := places[named.ID]; repeated {
			places[named.ID] = -1
		} else {
			places[named.ID] = len(exchanges)
		}
		m.ToolCalls = json.RawMessage("[" + string(call) + "]")
		exchanges = append(exchanges, []engine.Message{m})
		m.Content, m.Reasoning = "", ""
	}
	for i, result := range results {
		place, known := places[result.ToolCallID]
		if !known || place < 0 {
			place = min(i, len(exchanges)-1)
		}
		exchanges[place] = append(exchanges[place], result)
	}
	return slices.Concat(exchanges...)
}
