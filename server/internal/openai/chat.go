package openai

import (
	"cmp"

	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// ReadChat reads a body of /v1/chat/completions. requestID may be empty.
func (d *Dialect) ReadChat(body []byte, requestID string) (job.Job, error) {
	o, err := d.parse(body)
	if err != nil {
		return job.Job{}, err
	}
	j, r := d.takeJob(o, requestID)
	conversation, tools := takeChat(o)
	in := job.Input{Chat: conversation, AddSpecialTokens: wire.Field(o, "add_special_tokens", false)}
	olderLimit, newerLimit := job.TakeCount(o, "max_tokens"), job.TakeCount(o, "max_completion_tokens")
	j.MaxTokens, j.Logprobs = cmp.Or(newerLimit, olderLimit), takeChatLogprobs(o)
	j.Tools, j.HideReasoning = takeToolChoice(o, tools), !wire.Field(o, "include_reasoning", true)
	j.Inputs = []job.Input{in}

	r.id, r.alternatives = "chatcmpl-"+r.id, j.Logprobs
	r.route = &chat{reply: r, newerLimit: newerLimit != 0, calling: map[int]int{}}
	return j, o.Finish(unreadInRequest)
}

func takeChatLogprobs(o wire.Object) *int {
	takeIf(o, "logprobs", "0") // Some clients send a completion's number.
	wanted, top := wire.Field(o, "logprobs", false), wire.Field(o, "top_logprobs", 0)
	if wanted {
		return &top
	}
	if top != 0 {
		o.Refuse("top_logprobs", "needs logprobs to be true")
	}
	return nil
}
