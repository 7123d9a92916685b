package chat

import (
	"encoding/json"
	"slices"
)

// rewordings say the same history in forms that more templates take. They are tried in turn, each on the result of
// the last and only after the template has failed, so no prompt that it accepts changes. Each reports whether it
// changed anything.
var rewordings = []func([]Message) ([]Message, bool){withEmptyContent, withSingleCalls}

// withEmptyContent is for templates that expect text in every message.
func withEmptyContent(messages []Message) (reworded []Message, changed bool) {
	reworded = slices.Clone(messages)
	for i, m := range messages {
		changed = changed || m.lacksContent()
		reworded[i].NullContent = false
	}
	return reworded, changed
}

// withSingleCalls gives each call a turn of its own, followed by its result. Llama 3's template takes no other form.
func withSingleCalls(messages []Message) (reworded []Message, changed bool) {
	for len(messages) > 0 {
		turn := messages[0]
		messages = messages[1:]
		var calls []json.RawMessage
		if json.Unmarshal(turn.ToolCalls, &calls) != nil || len(calls) < 2 {
			reworded = append(reworded, turn)
			continue
		}
		count := 0
		for count < len(messages) && messages[count].Role == "tool" {
			count++
		}
		for i, results := range resultsByCall(calls, messages[:count]) {
			turn.ToolCalls = slices.Concat([]byte("["), calls[i], []byte("]"))
			reworded = append(append(reworded, turn), results...)
			turn = Message{Role: turn.Role, Name: turn.Name} // The text and the reasoning came before the first call.
		}
		messages, changed = messages[count:], true
	}
	return reworded, changed
}

// resultsByCall goes by ids where they tell the calls apart, and otherwise by order.
func resultsByCall(calls []json.RawMessage, results []Message) [][]Message {
	callOf := map[string]int{}
	for i, call := range calls {
		var fields struct{ ID string }
		if json.Unmarshal(call, &fields) == nil && fields.ID != "" {
			callOf[fields.ID] = i
		}
	}
	byCall := make([][]Message, len(calls))
	for i, result := range results {
		call, ok := callOf[result.ToolCallID]
		if !ok || len(callOf) < len(calls) {
			call = min(i, len(calls)-1)
		}
		byCall[call] = append(byCall[call], result)
	}
	return byCall
}
