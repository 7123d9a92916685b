package job

import (
	"regexp"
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
	// lateRole is that of a system message after the first. It is empty until there is one.
	lateRole string
}

type message struct {
	role, callID    string
	texts, thoughts []string
	calls           []turn.Call
}

// NewConversation returns an empty one.
func (s Setup) NewConversation() *Conversation { return &Conversation{engine: s.Engine} }

// Say adds a text of the system, the user or the assistant.
func (c *Conversation) Say(role, text string) {
	if role == "system" && text == "" {
		return
	}
	if role == "system" && len(c.messages) > 0 && c.last().role != role {
		role = c.lateSystemRole()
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

var inOrder = regexp.MustCompile(`(?s)FIRST.*SECOND.*THIRD`)

// lateSystemRole is "user" under a template that refuses a late system message, drops it, or moves it to the top.
// Agents add such messages as they go, and one at the top would cost them their cached prefix each time.
func (c *Conversation) lateSystemRole() string {
	if c.lateRole != "" {
		return c.lateRole
	}
	prompt, _ := c.engine.RenderChat(engine.Chat{Messages: []engine.Message{
		{Role: "system", Content: "FIRST"}, {Role: "user", Content: "SECOND"}, {Role: "system", Content: "THIRD"},
	}})
	if c.lateRole = "user"; inOrder.MatchString(prompt) {
		c.lateRole = "system"
	}
	return c.lateRole
}
