package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"hunch/engine"
)

var chatFormat = format{
	idPrefix:    "chatcmpl-",
	wholeObject: "chat.completion",
	chunkObject: "chat.completion.chunk",
	setText: func(c *choice, text string, p part) {
		switch p {
		case wholeReply:
			c.Message = &message{Role: "assistant", Content: text}
		case firstChunk:
			c.Delta = &message{Role: "assistant", Content: text}
		case laterChunk:
			c.Delta = &message{Content: text}
		}
	},
}

func (s *server) chat(c *client) error {
	o, j, err := s.readRequest(c)
	if err != nil {
		return err
	}
	chat := engine.Chat{
		Messages:             takeMessages(o),
		OmitGenerationPrompt: !field(o, "add_generation_prompt", true),
		Variables:            field[map[string]any](o, "chat_template_kwargs", nil),
	}
	encoding := engine.EncodeOptions{AddSpecialTokens: field(o, "add_special_tokens", false)}
	newerLimit := takeTokenLimit(o, "max_completion_tokens")
	j.MaxTokens = cmp.Or(newerLimit, j.MaxTokens)
	if o.finish(unreadInRequest); *o.err != nil {
		return *o.err
	}

	prompt, err := s.engine.RenderChat(chat)
	if err == nil {
		j.Prompt, err = s.engine.Encode(prompt, encoding)
	}
	if err == nil {
		err = s.answer(c, j, chatFormat)
	}
	// The engine knows two fields only by their names in a completion.
	if refusal, ok := errors.AsType[*engine.RequestError](err); ok {
		switch {
		case refusal.Field == "prompt":
			return badRequest("messages", "%s", refusal.Message)
		case refusal.Field == "max_tokens" && newerLimit != 0:
			return badRequest("max_completion_tokens", "%s", refusal.Message)
		}
	}
	return err
}

func takeMessages(o object) []engine.Message {
	list := field[[]json.RawMessage](o, "messages", nil)
	if len(list) == 0 {
		o.refuse("messages", "is missing or empty: give at least one message")
	}
	var messages []engine.Message
	for i := 0; i < len(list) && *o.err == nil; i++ {
		m := o.nested(fmt.Sprintf("messages[%d]", i), list[i])
		messages = append(messages, engine.Message{Role: takeRole(m), Content: takeContent(m)})
		m.finish(unreadInMessage)
	}
	return messages
}

func takeRole(m object) string {
	role := field(m, "role", "")
	switch role {
	case "system", "user", "assistant":
	case "developer": // OpenAI's newer name for it, which templates do not know
		role = "system"
	default:
		m.refuse("role", "is %.40q: use system, developer, user or assistant", role)
	}
	return role
}

// takeContent reads a string, or a list of text parts and joins them with newlines.
func takeContent(m object) string {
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
	for i := 0; i < len(parts) && *m.err == nil; i++ {
		texts = append(texts, takePartText(m.nested(fmt.Sprintf("content[%d]", i), parts[i])))
	}
	return strings.Join(texts, "\n")
}

func takePartText(p object) string {
	if kind := field(p, "type", ""); kind != "text" {
		p.refuse("type", `is %.40q: only "text" parts are supported`, kind)
	}
	text := optional[string](p, "text")
	if text == nil {
		p.refuse("text", "is missing")
		return ""
	}
	p.finish(unreadInContentPart)
	return *text
}
