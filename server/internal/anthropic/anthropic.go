// Package anthropic is the dialect of Anthropic's Messages API: it reads requests into jobs, and writes their events as
// replies.
package anthropic

import (
	"cmp"
	"net/http"
	"strings"

	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// Dialect serves any number of requests at once.
type Dialect struct{ job.Setup }

var unreadInRequest = wire.Unread{
	"container":   {`""`},
	"mcp_servers": {"[]"},

	"cache_control": wire.AnyValue,
	"diagnostics":   wire.AnyValue,
	"inference_geo": wire.AnyValue,
	"metadata":      wire.AnyValue,
	"service_tier":  wire.AnyValue,
	"speed":         wire.AnyValue,
	// Claude Code asks for verdicts on calls, and checks them itself when a reply has none.
	"safeguards": wire.AnyValue,
}

// ReadMessages reads a body of /v1/messages. requestID may be empty.
func (d Dialect) ReadMessages(body []byte, requestID string) (job.Job, error) {
	o, err := d.Parse(body)
	if err != nil {
		return job.Job{}, err
	}
	j := d.takePrompt(o)
	j.Request, j.Stream = job.TakeSampling(o), wire.Field(o, "stream", false)
	j.Stop = d.TakeStop(o, "stop_sequences")
	// In this API it is a ceiling that the context may lower. Claude Code asks for 32,000 of any model.
	o.Require("max_tokens")
	maxTokens := job.TakeCount(o, "max_tokens")
	j.DefaultMaxTokens = min(maxTokens, d.Info.MaxModelLen)
	j.Reply = &reply{Dialect: d, id: "msg_" + job.TakeID(o, requestID), maxTokens: maxTokens, stops: j.Stop}
	return j, o.Finish(unreadInRequest)
}

// ReadCount reads a body of /v1/messages/count_tokens into the input that /v1/messages would make of it.
func (d Dialect) ReadCount(body []byte) (job.Input, error) {
	o, err := d.Parse(body)
	if err != nil {
		return job.Input{}, err
	}
	in := d.takePrompt(o).Inputs[0]
	o.Take("max_tokens")
	return in, o.Finish(unreadInRequest)
}

// WriteCount writes the reply of /v1/messages/count_tokens.
func WriteCount(out *wire.Encoder, tokens []int32) {
	out.Object(func() { out.Name("input_tokens").Int(len(tokens)) })
}

// takePrompt takes the fields that both routes have.
func (d Dialect) takePrompt(o wire.Object) job.Job {
	j := job.Job{N: 1, Tools: takeTools(o)}
	chat := d.takeChat(o, j.Tools.List)
	j.Inputs = []job.Input{{Chat: chat}}

	switch thinking := o.Child("thinking"); wire.Field(thinking, "type", "") {
	case "":
	case "enabled", "adaptive":
		job.SetThinking(chat, true)
	case "disabled", "between_tools":
		job.SetThinking(chat, false)
	default:
		thinking.Refuse("type", `must be "enabled", "adaptive" or "disabled"`)
	}
	config := o.Child("output_config")
	job.TakeEffort(config, "effort", chat)
	takeFormat(o, "output_format", &j.Answer) // its name while it was in beta
	takeFormat(config, "format", &j.Answer)
	config.RefuseRest(wire.Unread{"task_budget": wire.AnyValue})
	takeContextEdits(o.Child("context_management"))
	return j
}

func takeFormat(o wire.Object, name string, answer *job.Answer) {
	if o.Peek(name) == nil {
		return
	}
	format := o.Child(name)
	if wire.Field(format, "type", "") != "json_schema" {
		format.Refuse("type", `must be "json_schema"`)
	}
	*answer = job.TakeSchema(format, "schema")
}

// takeContextEdits passes over those that only allow the server to forget parts of the history.
func takeContextEdits(management wire.Object) {
	management.EachObject("edits", management.Take("edits"), func(edit wire.Object) {
		if kind := wire.Field(edit, "type", ""); !strings.HasPrefix(kind, "clear_") {
			edit.Refuse("type", "is %.40q, which is not supported: shorten the history in the client", kind)
		}
	})
}

var errorTypes = map[int]string{
	http.StatusUnauthorized:          "authentication_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestTimeout:        "timeout_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	http.StatusInternalServerError:   "api_error",
	http.StatusServiceUnavailable:    "overloaded_error",
}

// WriteError writes a failure as a whole reply.
func WriteError(out *wire.Encoder, failure *wire.Error) {
	out.Typed("error", func() { writeFailure(out, failure) })
}

func writeFailure(out *wire.Encoder, failure *wire.Error) {
	out.Name("error").Typed(cmp.Or(errorTypes[failure.Status], "invalid_request_error"), func() {
		out.Name("message").String(failure.Message)
	})
}
