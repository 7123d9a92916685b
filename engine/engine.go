// Package engine generates text with a language model: continuous batching over a paged cache, with speculative
// decoding that never changes the distribution of the output.
package engine

import (
	"context"
	"errors"
)

// Engine serves one model. Its methods are safe for concurrent use.
type Engine struct{}

var errUnbuilt = errors.New("the step loop is not built yet")

// Open fetches and loads the models, reserves all memory and warms up. ctx governs only that.
func Open(ctx context.Context, options Options) (*Engine, error) {
	return nil, errors.Join(options.withDefaults().check(), errUnbuilt)
}

// Close ends open requests with [ErrClosed] and releases the device.
func (e *Engine) Close() error { return nil }

// Generate checks a request and queues it. A bad one gets a [*RequestError]. Cancelling ctx ends it and frees its
// cache; a caller that stops reading early must do so.
func (e *Engine) Generate(ctx context.Context, request Request) (*Stream, error) {
	return nil, errUnbuilt
}

// Info describes what the engine serves.
func (e *Engine) Info() Info { return Info{} }

// Stats returns the current figures.
func (e *Engine) Stats() Stats { return Stats{} }

// Err is nil while the engine can take a step. Afterwards it is [ErrClosed] or the device's failure.
func (e *Engine) Err() error { return errUnbuilt }

// Done is closed when Err stops being nil.
func (e *Engine) Done() <-chan struct{} { return nil }

// Message is one turn of a chat. Content parts are joined by the caller.
type Message struct {
	Role    string
	Content string
}

// Chat is a conversation for the checkpoint's chat template.
type Chat struct {
	Messages []Message
	// OmitGenerationPrompt leaves out the opening of the assistant's turn.
	OmitGenerationPrompt bool
	// Variables are given to the template beside the messages, such as Qwen3's enable_thinking.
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
}

// Encode turns text into token ids. Errors are of type [*RequestError].
func (e *Engine) Encode(text string, options EncodeOptions) ([]int32, error) { return nil, errUnbuilt }

// Decode turns token ids into text. Errors are of type [*RequestError].
func (e *Engine) Decode(tokens []int32, options DecodeOptions) (string, error) { return "", errUnbuilt }

// RenderChat returns the prompt for a chat, to be encoded without special tokens. Errors are of type [*RequestError].
func (e *Engine) RenderChat(chat Chat) (string, error) { return "", errUnbuilt }
