package server

import (
	"crypto/rand"

	"hunch/engine"
	"hunch/internal/turn"
)

const finishToolCalls engine.FinishReason = "tool_calls"

type message struct {
	Role string `json:"role,omitempty"`
	// Content is null where there is only reasoning or calls.
	Content          *string    `json:"content"`
	ReasoningContent string     `json:"reasoning_content,omitempty"`
	ToolCalls        []toolCall `json:"tool_calls,omitempty"`
}

type toolCall struct {
	Index    *int     `json:"index,omitempty"` // in streams only
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// chatFormat serves one request.
type chatFormat struct {
	splitters []*turn.Splitter // by choice
	// oneCall drops all calls but the first.
	oneCall bool
}

func newChatFormat(choices int, options turn.Options, oneCall bool) chatFormat {
	f := chatFormat{oneCall: oneCall}
	for range choices {
		f.splitters = append(f.splitters, turn.NewSplitter(options))
	}
	return f
}

func (chatFormat) names() (idPrefix, whole, chunk string) {
	return "chatcmpl-", "chat.completion", "chat.completion.chunk"
}

// split makes a message of a choice's new text, and says in its finish reason if it ended in calls.
func (f chatFormat) split(c *choice, text string, first bool) *message {
	piece := f.splitters[c.Index].Write(text, c.FinishReason != nil)
	m := &message{ReasoningContent: piece.Reasoning}
	if first {
		m.Role = "assistant"
	}
	if piece.Content != "" || piece.Reasoning == "" && piece.Calls == nil {
		m.Content = &piece.Content
	}
	for _, call := range piece.Calls {
		id := "call_" + rand.Text()
		m.ToolCalls = append(m.ToolCalls, toolCall{ID: id, Type: "function", Function: function(call)})
		if f.oneCall {
			break
		}
	}
	if m.ToolCalls != nil && *c.FinishReason == engine.FinishStop {
		c.FinishReason = new(finishToolCalls)
	}
	return m
}

func (f chatFormat) whole(r *reply, c choice, text string) {
	m := f.split(&c, text, true)
	c.Message = m
	r.PromptLogprobs, c.PromptLogprobs = c.PromptLogprobs, nil // A chat has one prompt.
	r.Choices = append(r.Choices, c)
}

// chunks gives each call a chunk, and the finish reason another: clients take the next chunk as the end of a call.
func (f chatFormat) chunks(c choice, text string, first bool) []choice {
	m := f.split(&c, text, first)
	c.Delta = m
	calls, finish := m.ToolCalls, c.FinishReason
	if calls == nil {
		return []choice{c}
	}
	m.ToolCalls, c.FinishReason = nil, nil
	chunks := []choice{c}
	for i, call := range calls {
		call.Index = &i
		chunks = append(chunks, choice{Index: c.Index, Delta: &message{ToolCalls: []toolCall{call}}})
	}
	return append(chunks, choice{Index: c.Index, Delta: &message{}, FinishReason: finish})
}
