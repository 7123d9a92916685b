package job

import (
	"strings"

	"hunch/engine"
	"hunch/server/internal/turn"
	"hunch/server/internal/wire"
)

// Conversation makes a template's messages of a history that comes in smaller items. Neighbours with one role become
// one message, since many templates insist that roles alternate.
type Conversation struct {
	engine   *engine.Engine
	messages []*message
	probed   map[probe]bool
}

type message struct {
	role, callID    string
	texts, thoughts []string
	calls           []turn.Call
}

// NewConversation returns an empty one.
func (s Setup) NewConversation() *Conversation {
	return &Conversation{engine: s.Engine, probed: map[probe]bool{}}
}

// Say adds a text of the system, the user or the assistant. Where the template has no place for it, the system's
// becomes the user's, and the user's joins the result before it.
func (c *Conversation) Say(role, text string) {
	if role == "system" && text == "" {
		return
	}
	if role == "system" && len(c.messages) > 0 && c.last().role != role && !c.shows(role) {
		role = "user"
	}
	if role == "user" && len(c.messages) > 0 && c.last().role == "tool" && !c.shows(role) {
		role = "tool"
	}
	if m := c.open(role); text != "" {
		m.texts = append(m.texts, text)
	}
}

// Think adds to what the assistant thought.
func (c *Conversation) Think(text string) {
	if text != "" {
		m := c.open("assistant")
		m.thoughts = append(m.thoughts, text)
	}
}

// Call adds a call of the assistant's, as [CallsForTemplate] takes it.
func (c *Conversation) Call(call turn.Call) {
	m := c.open("assistant")
	m.calls = append(m.calls, call)
}

// Result adds what a call gave.
func (c *Conversation) Result(callID, text string) {
	c.messages = append(c.messages, &message{role: "tool", callID: callID, texts: []string{text}})
}

// Chat returns the conversation with its tools, and takes the request's variables for the template.
func (c *Conversation) Chat(o wire.Object, tools []Tool) *engine.Chat {
	chat := &engine.Chat{Tools: ToolsForTemplate(tools), Variables: TakeVariables(o)}
	for _, m := range c.messages {
		chat.Messages = append(chat.Messages, engine.Message{
			Role: m.role, Content: strings.Join(m.texts, "\n"), Reasoning: strings.Join(m.thoughts, "\n"),
			ToolCalls: CallsForTemplate(m.calls), ToolCallID: m.callID,
		})
	}
	return chat
}

func (c *Conversation) last() *message { return c.messages[len(c.messages)-1] }

func (c *Conversation) open(role string) *message {
	if len(c.messages) == 0 || c.last().role != role {
		c.messages = append(c.messages, &message{role: role})
	}
	return c.last()
}

// A probe asks whether a template can take a message of one role after one of another.
type probe struct{ role, after string }

// shows reports whether the template keeps a message of this role in its place after the last one. Others refuse it,
// drop it, or move it to the top, which would cost an agent its cached prefix at each such message.
func (c *Conversation) shows(role string) bool {
	p := probe{role, c.last().role}
	if shown, known := c.probed[p]; known {
		return shown
	}
	const id = "abcdefghi" // Mistral's templates want nine characters.
	messages := []engine.Message{{Role: "system", Content: "A"}, {Role: "user", Content: "BEFORE"}}
	if p.after == "tool" {
		messages = append(messages,
			engine.Message{Role: "assistant", ToolCalls: CallsForTemplate([]turn.Call{{ID: id, Name: "f"}})},
			engine.Message{Role: "tool", ToolCallID: id, Content: "B"})
	}
	messages = append(messages, engine.Message{Role: role, Content: "HERE"},
		engine.Message{Role: "assistant", Content: "C"}, engine.Message{Role: "user", Content: "D"})
	prompt, _ := c.engine.RenderChat(engine.Chat{Messages: messages})
	_, rest, _ := strings.Cut(prompt, "BEFORE")
	c.probed[p] = strings.Contains(rest, "HERE")
	return c.probed[p]
}
