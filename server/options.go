package server

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/trace"

	"hunch/engine"
	"hunch/server/internal/turn"
)

// What the zero values of [Options] stand for.
const (
	DefaultMaxBodyBytes          = 16 << 20
	DefaultMaxChoices            = 256
	DefaultMaxStopStrings        = 64
	DefaultMaxConcurrentRequests = 4096
	DefaultClientTimeout         = time.Minute
)

// ToolCallFormat is the way that a model writes its tool calls.
type ToolCallFormat int

// The formats. Under NoToolCalls a request can force a call, but not leave the choice to the model.
const (
	NoToolCalls ToolCallFormat = iota
	Hermes                     // JSON in <tool_call> tags, as Qwen writes it
	Llama3JSON                 // a turn of bare JSON
	Qwen3Coder                 // a tag for each argument
	Mistral                    // JSON after [TOOL_CALLS]
	Pythonic                   // a list of calls in Python
	Granite                    // a JSON list after <|tool_call|>
	Gemma4                     // <|tool_call>call:f{...}<tool_call|>
	Harmony                    // gpt-oss's messages, whose thinking is always split off
)

var callForms = map[ToolCallFormat]*turn.Syntax{
	Hermes: turn.Hermes, Llama3JSON: turn.Llama3, Qwen3Coder: turn.Qwen3Coder, Mistral: turn.Mistral,
	Pythonic: turn.Pythonic, Granite: turn.Granite, Gemma4: turn.Gemma4, Harmony: turn.Harmony,
}

// ToolCallFormats returns the formats by their names for --tool-call-parser.
func ToolCallFormats() map[string]ToolCallFormat {
	return map[string]ToolCallFormat{
		"hermes": Hermes, "llama3_json": Llama3JSON, "qwen3_coder": Qwen3Coder, "qwen3_xml": Qwen3Coder,
		"mistral": Mistral, "pythonic": Pythonic, "granite": Granite, "granite4": Hermes, "gemma4": Gemma4,
		"openai": Harmony,
	}
}

// ReasoningFormat is the way that a model sets its thinking apart.
type ReasoningFormat int

// The formats. gpt-oss's comes with [Harmony].
const (
	ThinkTags      ReasoningFormat = iota // <think> and </think>
	Gemma4Thought                         // <|channel>thought and <channel|>
	GraniteThought                        // "Here is my thought process:" and "Here is my response:"
)

var thinkingMarks = map[ReasoningFormat]turn.Marks{
	ThinkTags: turn.ThinkBlock, Gemma4Thought: turn.ThoughtBlock, GraniteThought: turn.Phrases,
}

// MetricsDetail is how much a reply says about its speculation.
type MetricsDetail int

// DetailedMetrics adds each step's counts to the summary.
const (
	NoMetrics MetricsDetail = iota
	SummaryMetrics
	DetailedMetrics
)

// Options configure the handler. The zero value is ready to use. Errors name a field by the flag of `hunch serve` that
// sets it.
type Options struct {
	// ModelNames are the names that a request may give as its model. Replies and metrics carry the first. The default
	// is the engine's model.
	ModelNames []string
	// ToolCalls is how the model writes tool calls. If neither it nor SplitReasoning is set, a chat template of
	// [Harmony] is recognised, since its replies cannot be read as plain text.
	ToolCalls ToolCallFormat
	// SplitReasoning moves the thinking that opens a chat's reply to its reasoning. Reasoning is how that is written.
	SplitReasoning bool
	Reasoning      ReasoningFormat
	// RequestMetrics adds figures of speculation to each reply.
	RequestMetrics MetricsDetail

	// APIKeys, if there are any, guard every route but /health, /ping and /metrics.
	APIKeys []string
	// AdminAPIKey, if set, is the one key of /admin, in place of APIKeys. Without it /admin answers only on loopback.
	AdminAPIKey string
	// AllowedOrigins are the web pages that may call the API; "*" is any. They never reach /admin.
	AllowedOrigins []string

	// MaxBodyBytes bounds a request's body.
	MaxBodyBytes int64
	// MaxChoices bounds a request's prompts times its n, and MaxStopStrings its stop strings.
	MaxChoices, MaxStopStrings int
	// MaxConcurrentRequests bounds the choices that are running or waiting. Their input is bounded too, at 8,192
	// tokens times this number or its default, whichever is larger. Past either limit a request gets 429.
	MaxConcurrentRequests int
	// ClientTimeout bounds the wait for a client to send its body, and to take each 64 KiB of a reply. Time that the
	// client spends waiting for the server does not count.
	ClientTimeout time.Duration

	// Logger gets switches, and failures that are not the request's fault. The zero value discards them.
	Logger zerolog.Logger
	// AccessLog adds a line for each request but the probes, with no prompt, output or key.
	AccessLog bool
	// TracerProvider, if set, gets a span for each such request.
	TracerProvider trace.TracerProvider
}

func (o Options) withDefaults(info engine.Info) Options {
	o.ModelNames, o.APIKeys = slices.Clone(o.ModelNames), slices.Clone(o.APIKeys)
	if len(o.ModelNames) == 0 {
		o.ModelNames = []string{info.Model}
	}
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, DefaultMaxBodyBytes)
	o.MaxStopStrings = cmp.Or(o.MaxStopStrings, DefaultMaxStopStrings)
	o.MaxConcurrentRequests = cmp.Or(o.MaxConcurrentRequests, DefaultMaxConcurrentRequests)
	// A request that could never have room must not be told to try again.
	o.MaxChoices = min(cmp.Or(o.MaxChoices, DefaultMaxChoices), o.MaxConcurrentRequests)
	o.ClientTimeout = cmp.Or(o.ClientTimeout, DefaultClientTimeout)
	return o
}

// marks returns those around the model's thinking, and whether that is split off.
func (o Options) marks() (marks turn.Marks, split bool) {
	if o.ToolCalls == Harmony {
		return turn.Channels, true
	}
	return thinkingMarks[o.Reasoning], o.SplitReasoning
}

// maxHeldTokens bounds the input of all open requests, by default at 128 MiB of ids. A lower limit of choices does not
// lower it, because a server that takes few requests may well take long ones.
func (o Options) maxHeldTokens() int64 {
	const perChoice = 8192
	return perChoice * int64(min(max(o.MaxConcurrentRequests, DefaultMaxConcurrentRequests), math.MaxInt32))
}
