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
	// NullContent says that an empty Content was null or absent, which some templates tell from "".
	NullContent bool `json:"-"`
}

func (m Message) lacksContent() bool { return m.NullContent && m.Content == "" }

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
	optional("thinking", jinja.NewString(m.ReasoningContent)) // Templates know it by three names.
	fields.Set("role", jinja.NewString(m.Role))
	if !m.lacksContent() {
		fields.Set("content", jinja.NewString(m.Content))
	}
	optional("name", jinja.NewString(m.Name))
	optional("reasoning_content", jinja.NewString(m.ReasoningContent))
	optional("reasoning", jinja.NewString(m.ReasoningContent))
	optional("tool_calls", calls)
	optional("tool_call_id", jinja.NewString(m.ToolCallID))
	return value, nil
}

// parseField reads a request's field, which is null or of the JSON type kind.
func parseField(data json.RawMessage, name, kind string, isKind func(jinja.Value) bool) (jinja.Value, error) {
	switch value, err := parseJSON(data); {
	case errors.Is(err, errTooDeep):
		return value, fmt.Errorf("%s is %w", name, err)
	case err != nil || !value.IsNone() && !isKind(value):
		return value, fmt.Errorf("%s must be a JSON %s", name, kind)
	default:
		return value, nil
	}
}

// toolCalls decodes each call's arguments: the API sends them as a string of JSON, and templates expect the object.
// Anything else that a model once wrote counts as no arguments, as in vLLM, or the conversation could never go on.
func toolCalls(data json.RawMessage) (jinja.Value, error) {
	calls, err := parseField(data, "tool_calls", "array", jinja.Value.IsList)
	if err != nil || calls.IsNone() {
		return calls, err
	}
	for i, call := range calls.AsList().Items {
		if !call.IsDict() || !call.AsDict().Data["function"].IsDict() {
			return calls, fmt.Errorf("tool_calls[%d].function must be an object", i)
		}
		function := call.AsDict().Data["function"].AsDict()
		arguments := function.Data["arguments"]
		if arguments.IsString() {
			if arguments, err = parseJSON([]byte(arguments.AsString())); errors.Is(err, errTooDeep) {
				return calls, fmt.Errorf("tool_calls[%d].function.arguments is %w", i, err)
			}
		}
		if !arguments.IsDict() {
			arguments = jinja.NewDict()
		}
		function.Set("arguments", arguments)
	}
	return calls, nil
}
