// Package job is what the handler and a dialect hand each other. A dialect reads a body into a [Job], the handler runs
// it, and the job's [Reply] writes the events that come of it. Nothing here belongs to one dialect.
package job

import (
	"hunch/engine"
	"hunch/server/internal/turn"
	"hunch/server/internal/wire"
)

// Setup is what a dialect knows of the server.
type Setup struct {
	// Engine is for spelling tokens. Running it is the handler's part.
	Engine *engine.Engine
	Info   engine.Info
	// ModelNames are those that a request may give. Replies carry the first.
	ModelNames []string
	// Calls is the syntax of the model's tool calls, or nil.
	Calls *turn.Syntax

	MaxChoices, MaxStopStrings int
	// ReportSpeculation adds figures of speculation to each reply, and ReportSteps each step's counts to those.
	ReportSpeculation, ReportSteps bool
}

// Job is a request to generate. Reading one takes no more than a few passes over the body: rendering and tokenizing are
// left to the handler, which bounds them.
type Job struct {
	// Request is what the choices have in common. The handler fills in its Prompt and Prediction, and all that
	// follows from Tools, Answer and the model's thinking.
	engine.Request
	Inputs []Input
	// N is the number of choices for each input. Choice i continues input i / N.
	N int
	// Predicted, if set, is the text of the prediction.
	Predicted *string
	// KeepLast, unless 0, cuts a prompt to its last tokens. -1 keeps what leaves room for the output.
	KeepLast int
	// DefaultMaxTokens stands for a MaxTokens of 0, where the context has room for it.
	DefaultMaxTokens int
	// PromptOnly drops the one token that the engine has to draw for a request that wants none.
	PromptOnly bool
	// ShowPrompts fills [Event.Prompt]. Otherwise the handler lets go of a prompt once the engine has it.
	ShowPrompts bool

	// Tools are those of the job's chat, whose [engine.Chat.Tools] shows them to the template.
	Tools  Tools
	Answer Answer
	// BadWords may be nowhere in an output.
	BadWords []string
	// HideReasoning drops a chat's thinking from its events' pieces. Its tokens still count.
	HideReasoning bool

	Stream bool
	Reply  Reply
}

// Input is a prompt as it was sent: a chat if Chat is set, ids if Tokens is, and else a text.
type Input struct {
	Chat   *engine.Chat
	Tokens []int32
	Text   string
	// AddSpecialTokens is as in [engine.EncodeOptions].
	AddSpecialTokens bool
}

// Prompt is an input as it is run.
type Prompt struct {
	Tokens []int32
	// Text is empty unless the input was a text, and was not cut.
	Text string
}

// Event is what one choice has gained. Its slices may be shared with other choices, and are only to be read.
type Event struct {
	Choice int
	// First is set in a choice's first event, which alone has a Prompt.
	First  bool
	Prompt Prompt
	engine.Delta
	// Piece divides the text. Outside a chat it is all content. In a stream calls come in parts, as they are written,
	// and where content follows a call the rest of the delta's text comes in further events, the last with the Finish.
	// An event for [Reply.Whole] has each call whole.
	turn.Piece
	// Called is set once the choice has begun a call, in this event or an earlier one.
	Called bool
}

// Reply writes the output of one job. It outlives the body, and so must not refer to it.
type Reply interface {
	// Refusal words the engine's refusal of the job, in which fields have the names that a completion gives them.
	Refusal(*engine.RequestError) error
	// Whole writes a reply that is not streamed, from one event for each choice. usage counts each prompt once.
	Whole(out *wire.Encoder, choices []Event, usage engine.Usage)
	// Event adds to a stream.
	Event(out *wire.Encoder, event Event)
	// End ends a stream whose choices have all finished, and Fail one that cannot go on.
	End(out *wire.Encoder, usage engine.Usage)
	Fail(out *wire.Encoder, failure *wire.Error)
}
