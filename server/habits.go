package server

import (
	"strings"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/turn"
)

// habits are what a chat template is seen to do with a few small chats.
type habits struct {
	harmony, showsCalls bool
	// endsTurnAtPreface is set if the text before a call comes after the result, as the end of the model's turn.
	endsTurnAtPreface bool
}

func probeTemplate(e *engine.Engine) habits {
	render := func(messages ...engine.Message) string {
		prompt, _ := e.RenderChat(engine.Chat{Messages: messages}) // A chat that is refused shows nothing.
		return prompt
	}
	says := func(role, text string) engine.Message { return engine.Message{Role: role, Content: text} }
	const id = "1"
	user, call, result := says("user", "A"), says("assistant", "PREFACE"), says("tool", "RESULT")
	call.ToolCalls, result.ToolCallID = job.CallsForTemplate([]turn.Call{{ID: id, Name: "CALLED"}}), id
	called := render(user, call, result)
	_, afterResult, _ := strings.Cut(called, "RESULT")

	return habits{
		harmony:           turn.OpensHarmony(render(user)),
		showsCalls:        strings.Contains(called, "CALLED"),
		endsTurnAtPreface: strings.Contains(afterResult, "PREFACE"),
	}
}
