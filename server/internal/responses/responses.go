// Package responses is the dialect of OpenAI's Responses API: it reads requests into jobs, and writes their events as
// replies. It keeps no responses, so each request brings its whole history.
package responses

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// Dialect serves any number of requests at once.
type Dialect struct {
	job.Setup
	recent recent
}

// New returns the dialect of a server.
func New(setup job.Setup) *Dialect { return &Dialect{Setup: setup} }

var unreadInRequest = wire.Unread{
	"background":         {"false"},
	"context_management": {"[]"},
	"top_logprobs":       {"0"},
	"truncation":         {`"disabled"`},

	"client_metadata":        wire.AnyValue,
	"max_tool_calls":         wire.AnyValue, // of hosted tools
	"metadata":               wire.AnyValue,
	"priority":               wire.AnyValue,
	"prompt_cache_key":       wire.AnyValue,
	"prompt_cache_options":   wire.AnyValue,
	"prompt_cache_retention": wire.AnyValue,
	"safety_identifier":      wire.AnyValue,
	"service_tier":           wire.AnyValue,
	"stream_options":         wire.AnyValue,
	"user":                   wire.AnyValue,
}

var unreadInReasoning = wire.Unread{
	"context": wire.AnyValue, "generate_summary": wire.AnyValue, "summary": wire.AnyValue, "mode": {`"standard"`},
}

// Read reads a body of /v1/responses. requestID may be empty.
func (d *Dialect) Read(body []byte, requestID string) (job.Job, error) {
	o, err := d.Parse(body)
	if err != nil {
		return job.Job{}, err
	}
	for _, name := range []string{"previous_response_id", "conversation", "prompt"} {
		if o.Take(name) != nil {
			o.Refuse(name, "needs stored state, and this server keeps none: send the whole history as input")
		}
	}
	r := &reply{
		Dialect: d, id: "resp_" + job.TakeID(o, requestID), created: time.Now(), echo: copyEcho(o),
		remember: wire.Field(o, "store", true),
	}
	j := job.Job{Request: job.TakeSampling(o), N: 1, Stream: wire.Field(o, "stream", false), Reply: r}
	j.MaxTokens, j.Stop = job.TakeCount(o, "max_output_tokens"), d.TakeStop(o, "stop")
	j.Answer, j.HideReasoning = takeAnswer(o.Child("text")), !wire.Field(o, "include_reasoning", true)
	takeInclude(o)

	h := history{Conversation: d.NewConversation(), recent: &d.recent, tools: toolset{callees: callees{}}}
	h.tools.take(o)
	chat := h.take(o)
	j.Inputs, j.Tools, r.callees = []job.Input{{Chat: chat}}, h.tools.choose(o), h.tools.callees

	reasoning := o.Child("reasoning")
	job.TakeEffort(reasoning, "effort", chat)
	reasoning.RefuseRest(unreadInReasoning)
	return j, o.Finish(unreadInRequest)
}

func takeAnswer(text wire.Object) (answer job.Answer) {
	switch format := text.Child("format"); wire.Field(format, "type", "text") {
	case "text":
	case "json_object":
		answer = job.Answer{Format: engine.JSONFormat([]byte(`{"type":"object"}`)), Field: text.Path("format")}
	case "json_schema":
		answer = job.TakeSchema(format, "schema")
	default:
		format.Refuse("type", `must be "text", "json_object" or "json_schema"`)
	}
	text.RefuseRest(wire.Unread{"verbosity": wire.AnyValue})
	return answer
}

// takeInclude passes over the other extras, which belong to hosted tools or to reasoning that is not in plain text.
func takeInclude(o wire.Object) {
	var extras []string
	if value := o.Take("include"); value != nil && json.Unmarshal(value, &extras) != nil {
		o.Refuse("include", "must be a list of strings")
	}
	if logprobs := "message.output_text.logprobs"; slices.Contains(extras, logprobs) {
		o.Refuse("include", "has %q, which is not supported: use /v1/chat/completions for log-probabilities", logprobs)
	}
}

// A setting is a field of the request that each response repeats.
type setting struct {
	name  string
	value wire.Value
}

// echoed lists them, with their values in a request that lacks them.
var echoed = []struct{ name, absent string }{
	{"instructions", "null"}, {"max_output_tokens", "null"}, {"metadata", "{}"}, {"parallel_tool_calls", "true"},
	{"reasoning", "null"}, {"temperature", "null"}, {"text", `{"format":{"type":"text"}}`}, {"tool_choice", `"auto"`},
	{"tools", "[]"}, {"top_p", "null"},
}

func copyEcho(o wire.Object) []setting {
	echo := make([]setting, len(echoed))
	for i, field := range echoed {
		value := o.Peek(field.name)
		if value == nil {
			value = wire.Value(field.absent)
		}
		var oneLine bytes.Buffer
		_ = json.Compact(&oneLine, value) // It is valid.
		echo[i] = setting{field.name, bytes.ToValidUTF8(oneLine.Bytes(), []byte("\uFFFD"))}
	}
	return echo
}
