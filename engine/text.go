package engine

import (
	"context"
	"encoding/json"
	"iter"
	"math"
	"slices"
	"strings"

	"hunch/internal/chat"
	"hunch/internal/tokenizer"
)

// Message is one turn of a chat. Content parts are joined by the caller.
type Message struct {
	Role    string
	Content string
	// Name tells apart speakers with one role, and Reasoning is what an assistant thought first.
	Name, Reasoning string
	// ToolCalls is an assistant's calls as a JSON array in the OpenAI API's form. ToolCallID is the call that a tool's
	// turn answers.
	ToolCalls  json.RawMessage
	ToolCallID string
	// NullContent says that an empty Content was null or absent. A few templates tell that from "".
	NullContent bool
}

// Chat is a conversation for the checkpoint's chat template.
type Chat struct {
	Messages []Message
	// OmitGenerationPrompt leaves out the opening of the assistant's turn.
	OmitGenerationPrompt bool
	// ContinueFinalMessage ends the prompt inside the last message, which the model then goes on with.
	ContinueFinalMessage bool
	// SingleCalls gives each of a message's calls a turn of its own, followed by its result. That is done in any case
	// for a template that fails on several, but gpt-oss's drops all but the first.
	SingleCalls bool
	// Tools is a JSON array of definitions in the OpenAI API's form. The order of its keys reaches the prompt.
	Tools json.RawMessage
	// Variables, such as Qwen3's enable_thinking, reach the template as their JSON encoding would.
	Variables map[string]any
}

// EncodeOptions configure [Engine.Encode].
type EncodeOptions struct {
	// AddSpecialTokens adds what the tokenizer puts around a text, such as a BOS. A rendered chat has those already.
	AddSpecialTokens bool
}

// DecodeOptions configure [Engine.Decode].
type DecodeOptions struct {
	// KeepSpecialTokens spells out special tokens.
	KeepSpecialTokens bool
	// Continuation says that the tokens follow others. At the start of a text, Llama 2 and Mistral drop a space.
	Continuation bool
}

// text is a checkpoint's tokenizer and chat template. Callers use it on their own goroutines, off the loop.
type text struct {
	tokenizer *tokenizer.Tokenizer // both are nil under SkipTokenizerInit
	template  *chat.Template
}

func loadText(dir string) (t text, err error) {
	if t.tokenizer, err = tokenizer.Load(dir); err != nil {
		return t, err
	}
	t.template, err = chat.Load(dir)
	return t, err
}

func refuseText(field string) error {
	return refuse(field, "%s needs a tokenizer, and --skip-tokenizer-init is set: only token ids can be used", field)
}

// Encode turns text into token ids. Errors are of type [*RequestError].
func (e *Engine) Encode(text string, options EncodeOptions) ([]int32, error) {
	return e.EncodeWithin(context.Background(), text, options, math.MaxInt)
}

// EncodeWithin is [Engine.Encode] for text from strangers. It fails with ctx's error when that ends, and stops soon
// after it has made more than limit ids: a result that is longer than limit may be incomplete.
func (e *Engine) EncodeWithin(ctx context.Context, text string, options EncodeOptions, limit int) ([]int32, error) {
	if e.text.tokenizer == nil {
		return nil, refuseText("prompt")
	}
	return e.text.tokenizer.EncodeWithin(ctx, text, options.AddSpecialTokens, limit)
}

// Decode turns token ids into text. Errors are of type [*RequestError].
func (e *Engine) Decode(tokens []int32, options DecodeOptions) (string, error) {
	pieces, err := e.DecodePieces(tokens, options)
	if err != nil {
		return "", err
	}
	return strings.Join(slices.Collect(pieces), ""), nil
}

// DecodePieces is [Engine.Decode] for a text too long to hold. It comes in short pieces of whole characters.
func (e *Engine) DecodePieces(tokens []int32, options DecodeOptions) (iter.Seq[string], error) {
	if e.text.tokenizer == nil {
		return nil, refuseText("tokens")
	}
	if err := e.checkTokens("tokens", tokens); err != nil {
		return nil, err
	}
	return e.text.tokenizer.DecodePieces(tokens, !options.KeepSpecialTokens, options.Continuation), nil
}

// RenderChat returns the prompt for a chat, to be encoded without special tokens. Errors are of type [*RequestError].
func (e *Engine) RenderChat(c Chat) (string, error) {
	return e.RenderChatContext(context.Background(), c)
}

// RenderChatContext is [Engine.RenderChat] that fails with ctx's error when that ends.
func (e *Engine) RenderChatContext(ctx context.Context, c Chat) (string, error) {
	if e.text.template == nil {
		return "", refuseText("messages")
	}
	if len(c.Messages) == 0 {
		return "", refuse("messages", "messages is empty: a chat needs at least one")
	}
	variables, err := json.Marshal(e.defaults.chatVariables(c.Variables))
	if err != nil {
		return "", refuse("chat_template_kwargs", "chat_template_kwargs must be JSON: %v", err)
	}
	messages := make([]chat.Message, len(c.Messages))
	for i, m := range c.Messages {
		messages[i] = chat.Message{
			Role: m.Role, Content: m.Content, Name: m.Name, ReasoningContent: m.Reasoning,
			ToolCalls: m.ToolCalls, ToolCallID: m.ToolCallID, NullContent: m.NullContent,
		}
	}
	options := chat.Options{
		AddGenerationPrompt:  !c.OmitGenerationPrompt && !c.ContinueFinalMessage,
		ContinueFinalMessage: c.ContinueFinalMessage, Tools: c.Tools, Kwargs: variables, SingleCalls: c.SingleCalls,
	}
	prompt, err := e.text.template.RenderContext(ctx, messages, options)
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if err != nil {
		return "", refuse("messages", "messages cannot be made into a prompt: %v", err)
	}
	return prompt, nil
}

// TokenBytes returns a token's bytes, which may be only part of a character. Without a tokenizer there are none.
func (e *Engine) TokenBytes(token int32) []byte {
	if e.text.tokenizer == nil {
		return nil
	}
	return e.text.tokenizer.TokenBytes(token)
}
