package engine

import (
	"errors"
	"fmt"
	"time"
)

// Request asks for one continuation of a prompt. A sampling field that is nil takes its value from the checkpoint's
// generation_config.json, and is off if that has none.
type Request struct {
	// Prompt is the token ids to continue. See [Engine.Encode] and [Engine.RenderChat].
	Prompt []int32
	// MaxTokens bounds the output. 0 stands for the rest of the context, or the checkpoint's max_new_tokens.
	MaxTokens int
	// MinTokens of output come before an end token can be drawn or a stop string counts.
	MinTokens int

	// Temperature 0 is greedy.
	Temperature *float64
	// TopK of 0 or -1 is off.
	TopK *int
	// TopP is in (0, 1], and MinP in [0, 1].
	TopP, MinP *float64
	// RepetitionPenalty, above 0, shrinks the logits of tokens that are in the prompt or the output. 1 is off.
	RepetitionPenalty *float64
	// PresencePenalty is subtracted from the logit of each token that is in the output, and FrequencyPenalty once for
	// each time. Both are from -2 to 2.
	PresencePenalty, FrequencyPenalty float64
	// LogitBias is added to logits, before penalties. Its values are clamped to ±100.
	LogitBias map[int32]float64
	// AllowedTokens, unless it is nil, lists the only ids that may be drawn.
	AllowedTokens []int32
	// Format, unless it is nil, holds the output to a set of texts: one that ends with [FinishStop] is among them. An
	// end token comes where the format allows nothing else, whatever MinTokens and IgnoreEOS say, and a stop string
	// counts only in a stretch where the text could end at any byte. It cannot be combined with AllowedTokens.
	Format *Format
	// Seed makes the draws repeat, whatever else is running and however the output is drafted. On a GPU, rounding can
	// still decide a near-tie either way, unless [Options.Deterministic] is set.
	Seed *int64
	// Choice tells apart requests that share a seed and should differ, such as the choices of one completion.
	Choice int

	// Stop ends the output before the first of these strings.
	Stop []string
	// IncludeStop keeps the stop string in the text.
	IncludeStop bool
	// ThinkingOpen and ThinkingClose are the tags around the thinking that may open the output. Stop strings count only
	// in the answer, which begins after the white space that follows it. If only ThinkingClose is set, the prompt has
	// opened the thinking.
	ThinkingOpen, ThinkingClose string
	// StopTokens end the output as the model's end tokens do.
	StopTokens []int32
	// IgnoreEOS goes on past the model's end tokens.
	IgnoreEOS bool
	// KeepSpecialTokens spells out special tokens in the text.
	KeepSpecialTokens bool
	// KeepTokens lists special tokens that are spelt out in any case, such as the tags of a tool call.
	KeepTokens []int32

	// Logprobs, if set, fills [Delta.Logprobs], with this many alternatives for each token, up to
	// [Options.MaxLogprobs]. PromptLogprobs does so for the prompt, which is then read without the prefix cache.
	Logprobs, PromptLogprobs *int

	// SpeculativeTokens, if set, lowers the longest draft for this request. 0 turns its speculation off.
	SpeculativeTokens *int
	// Prediction is text that much of the output is expected to repeat, such as a file before an edit. Lookup drafts
	// from it, so it changes only the speed, as any draft does. It is unused where lookup is off.
	Prediction []int32
	// CacheSalt keeps apart the prefix caches of callers who must not learn of each other's prompts from timings.
	CacheSalt string
	// Tenant keeps apart the replies that [Speculation.SuffixTokens] remembers, as CacheSalt also does. It is for the
	// server to set, where CacheSalt is the caller's.
	Tenant string
	// Trace fills [Delta.Steps].
	Trace bool
}

// RequestError says why a request, or the input for one, was refused. The engine goes on.
type RequestError struct {
	// Field is the culprit's name in the OpenAI API, such as "top_p".
	Field string
	// Message is a whole sentence, which names the field or the limit.
	Message string
}

func (e *RequestError) Error() string { return e.Message }

func refuse(field, format string, args ...any) error {
	return &RequestError{Field: field, Message: fmt.Sprintf(format, args...)}
}

// ErrClosed ends the requests of an engine that was closed, and refuses new ones.
var ErrClosed = errors.New("the engine is closed")

// FinishReason says why an output ended.
type FinishReason string

// The reasons, spelt as in the OpenAI API.
const (
	FinishStop   FinishReason = "stop"   // an end token or a stop string
	FinishLength FinishReason = "length" // MaxTokens or the context
)

// Delta is what an output has gained since the last one.
type Delta struct {
	// Tokens are the new ids, including an end token and the one that completed a stop string.
	Tokens []int32
	// Text is valid UTF-8. It lags behind Tokens while a character is incomplete or a stop string may be beginning,
	// and is empty without a tokenizer.
	Text string
	// Finish is set in the last delta only.
	Finish FinishReason
	// Usage covers the request so far.
	Usage Usage
	// Logprobs has an element for each of Tokens, if [Request.Logprobs] is set.
	Logprobs []Logprobs
	// PromptLogprobs has one for each token of the prompt but the first, in the first delta only. The choices of a
	// prompt share them, so they must not be changed.
	PromptLogprobs []Logprobs
	// Steps divides Tokens by the steps that gave them, if [Request.Trace] is set.
	Steps []Step
}

// Step is one request's part in a step of the engine.
type Step struct {
	// Tokens reached the output: the accepted drafts, and then one that counts as the target's own.
	Tokens int
	// Drafted and Accepted are counted as in [SpeculationStats].
	Drafted, Accepted int
	// Propose, Score and Verify are as in [StepTimes], for the whole step with all its requests.
	Propose, Score, Verify time.Duration
}

// Usage counts a request's tokens.
type Usage struct {
	PromptTokens     int
	CompletionTokens int
	// CachedTokens of the prompt came from the prefix cache.
	CachedTokens int
	// DraftTokens and AcceptedTokens are counted as in [SpeculationStats].
	DraftTokens    int
	AcceptedTokens int
	// Of the tokens that were drafted from the prediction, these were accepted and these were not.
	AcceptedPredictionTokens int
	RejectedPredictionTokens int
}
