package openai

import (
	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/turn"
	"hunch/server/internal/wire"
)

const finishToolCalls engine.FinishReason = "tool_calls"

type message struct {
	Role string `json:"role,omitempty"`
	// Content is null where there is only reasoning or calls.
	Content *string `json:"content"`
	// Clients know the thinking by either name.
	Reasoning        string     `json:"reasoning,omitempty"`
	ReasoningContent string     `json:"reasoning_content,omitempty"`
	ToolCalls        []toolCall `json:"tool_calls,omitempty"`
}

// toolCall has an id, a type and a name only in the first of its parts.
type toolCall struct {
	Index    *int     `json:"index,omitempty"` // in streams only
	ID       string   `json:"id,omitempty"`
	Type     string   `json:"type,omitempty"`
	Function function `json:"function"`
}

type function struct {
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments"`
}

// chat writes the choices of /v1/chat/completions.
type chat struct {
	*reply
	// newerLimit is set if the request gave max_completion_tokens.
	newerLimit bool
	// calling has the index of the call that each choice of a stream is in, if it is in one.
	calling map[int]int
}

func (*chat) objects() (whole, chunk string) { return "chat.completion", "chat.completion.chunk" }

func (c *chat) refusal(err *engine.RequestError) error {
	switch {
	case err.Field == "prompt":
		return wire.BadRequest("messages", "%s", err.Message)
	case err.Field == "logprobs":
		return wire.BadRequest("top_logprobs", "top_%s", err.Message)
	case err.Field == "max_tokens" && c.newerLimit:
		return wire.BadRequest("max_completion_tokens", "%s", err.Message)
	}
	return err
}

func (c *chat) whole(out *wire.Encoder, choices []job.Event) {
	wire.ListOf(out.Name("choices"), choices, func(e job.Event) {
		m, finish := c.message(e)
		c.choice(out, e, "message", m, finish)
	})
	c.promptLogprobs(out, choices[0]) // A chat has one prompt.
}

// chunks gives each part of a call a chunk, and the finish reason another: clients take a chunk that does not continue
// a call as its end.
func (c *chat) chunks(out *wire.Encoder, e job.Event) {
	send := func(part job.Event, m message, finish engine.FinishReason) {
		c.chunk(out, e, func() { c.choice(out, part, "delta", m, finish) })
	}
	e.Calls = c.continued(e)
	m, finish := c.message(e)
	calls := m.ToolCalls
	if calls == nil {
		send(e, m, finish)
		return
	}
	// What the event has besides goes with its first chunk.
	part := e
	if m.ToolCalls = nil; m.Role != "" || m.Content != nil || m.Reasoning != "" {
		send(part, m, "")
		part = job.Event{Choice: e.Choice}
	}
	for i, call := range calls {
		call.Index = &e.Calls[i].Index
		send(part, message{ToolCalls: []toolCall{call}}, "")
		part = job.Event{Choice: e.Choice}
	}
	if finish != "" {
		send(part, message{}, finish)
	}
}

// continued returns an event's parts of calls. While the text of a call is held back, that is an empty one.
func (c *chat) continued(e job.Event) []turn.Call {
	switch index, calling := c.calling[e.Choice]; {
	case e.Calls != nil:
		c.calling[e.Choice] = e.Calls[len(e.Calls)-1].Index
	case e.Content != "":
		delete(c.calling, e.Choice)
	case calling && e.Finish == "":
		return []turn.Call{{Index: index}}
	}
	return e.Calls
}

// message makes one of an event, with a finish reason that says if it ended in calls.
func (c *chat) message(e job.Event) (message, engine.FinishReason) {
	m := message{Reasoning: e.Reasoning, ReasoningContent: e.Reasoning}
	if e.First {
		m.Role = "assistant"
	}
	if e.Content != "" || e.Reasoning == "" && !e.Called {
		m.Content = new(e.Content)
	}
	for _, call := range e.Calls {
		written := toolCall{ID: call.ID, Function: function{Name: call.Name, Arguments: call.Arguments}}
		if call.ID != "" {
			written.Type = "function"
		}
		m.ToolCalls = append(m.ToolCalls, written)
	}
	if e.Called && e.Finish == engine.FinishStop {
		return m, finishToolCalls
	}
	return m, e.Finish
}

func (c *chat) choice(out *wire.Encoder, e job.Event, name string, m message, finish engine.FinishReason) {
	out.Object(func() {
		out.Name("index").Int(e.Choice)
		out.Name(name).Value(m)
		c.logprobs(out.Name("logprobs"), e.Logprobs)
		writeFinish(out, finish)
		c.tokensAndSteps(out, e)
	})
}
