package chat

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ardanlabs/jinja"
)

// Message is one turn of a conversation. Its tags are the OpenAI API's names.
type Message struct {
	Role             string `json:"role"`
	Content          string `json:"content"`
	Name             string `json:"name"`
	ReasoningContent string `json:"reasoning_content"`
	// ToolCalls is a JSON array, or empty.
	ToolCalls  json.RawMessage `json:"tool_calls"`
	ToolCallID string          `json:"tool_call_id"`
}

func conversationValue(messages []Message) (jinja.Value, error) {
	if len(messages) == 0 {
		return jinja.Value{}, errors.New("messages must hold at least one message")
	}
	values := make([]jinja.Value, len(messages))
	for i, message := range messages {
		var err error
		if values[i], err = message.value(); err != nil {
			return jinja.Value{}, fmt.Errorf("messages[%d].%w", i, err)
		}
	}
	return jinja.NewList(values), nil
}

// value leaves out what is empty, because templates ask whether a key is there.
func (m Message) value() (jinja.Value, error) {
	if m.Role == "" {
		return jinja.Value{}, errors.New("role is missing")
	}
	calls, err := toolCalls(m.ToolCalls)
	if err != nil {
		return jinja.Value{}, err
	}
	value := jinja.NewDict()
	fields := value.AsDict()
	optional := func(key string, field jinja.Value) {
		if field.IsTruthy() {
			fields.Set(key, field)
		}
	}
	optional("thinking", jinja.NewString(m.ReasoningContent)) // Templates know it by either name.
	fields.Set("role", jinja.NewString(m.Role))
	fields.Set("content", jinja.NewString(m.Content))
	optional("name", jinja.NewString(m.Name))
	optional("reasoning_content", jinja.NewString(m.ReasoningContent))
	optional("tool_calls", calls)
	optional("tool_call_id", jinja.NewString(m.ToolCallID))
	return value, nil
}

// toolCalls decodes each call's arguments: the API sends them as a string of JSON, and templates expect the object.
func toolCalls(data json.RawMessage) (jinja.Value, error) {
	calls, err := parseJSON(data)
	if err == nil && calls.IsNone() {
		return calls, nil
	}
	if err != nil || !calls.IsList() {
		return calls, errors.New("tool_calls must be a JSON array")
	}
	for i, call := range calls.AsList().Items {
		if !call.IsDict() || !call.AsDict().Data["function"].IsDict() {
			return calls, fmt.Errorf("tool_calls[%d].function must be an object", i)
		}
		function := call.AsDict().Data["function"].AsDict()
		arguments := function.Data["arguments"]
		if arguments.IsString() {
			if arguments, err = parseJSON([]byte(arguments.AsString())); err != nil {
				return calls, fmt.Errorf("tool_calls[%d].function.arguments is not JSON: %w", i, err)
			}
		}
		if arguments.IsNone() || arguments.IsUndefined() {
			arguments = jinja.NewDict()
		}
		function.Set("arguments", arguments)
	}
	return calls, nil
}
