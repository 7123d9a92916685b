package openai

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

// takeJob takes the fields that both completion routes have, but for max_tokens.
func (d *Dialect) takeJob(o wire.Object, requestID string) (job.Job, *reply) {
	j := job.Job{
		Request:   job.TakeSampling(o),
		Answer:    takeAnswer(o),
		BadWords:  takeBadWords(o),
		Predicted: takePrediction(o),
		N:         cmp.Or(job.TakeCount(o, "n"), 1),
		KeepLast:  takeTruncation(o),
		Stream:    wire.Field(o, "stream", false),
	}
	j.LogitBias, j.AllowedTokens = d.takeBias(o), d.takeTokenSet(o, "allowed_token_ids")
	j.Stop, j.IncludeStop = d.TakeStop(o, "stop"), wire.Field(o, "include_stop_str_in_output", false)
	j.StopTokens = slices.Compact(slices.Sorted(slices.Values(d.takeTokenSet(o, "stop_token_ids"))))
	j.KeepSpecialTokens = !wire.Field(o, "skip_special_tokens", true)
	if j.Stream {
		takeIf(o, "prompt_logprobs", "0") // In a stream, vLLM takes that for none.
	}
	j.PromptLogprobs = takeAlternatives(o, "prompt_logprobs")
	if j.PromptLogprobs != nil && j.Stream {
		o.Refuse("prompt_logprobs", "cannot be streamed: leave out stream, or use echo with logprobs")
	}
	if j.N > d.MaxChoices {
		o.Refuse("n", "is %d, over the limit of %d choices a request (--max-choices)", j.N, d.MaxChoices)
	}

	r := &reply{
		Dialect: d, created: time.Now(),
		id: job.TakeID(o, requestID),
		// Without a tokenizer the ids are all that there is to give.
		returnTokenIDs:     wire.Field(o, "return_token_ids", false) || !d.Info.HasTokenizer,
		returnSteps:        wire.Field(o, "return_steps", false),
		keepSpecialTokens:  j.KeepSpecialTokens,
		promptAlternatives: j.PromptLogprobs,
		predicted:          j.Predicted != nil,
		speculation:        d.newSpeculation(),
	}
	if value := o.Take("stream_options"); value != nil {
		options := o.Nested("stream_options", value)
		r.finalUsage = wire.Field(options, "include_usage", false)
		r.runningUsage = wire.Field(options, "continuous_usage_stats", false) && r.finalUsage
		options.RefuseRest(unreadInStreamOptions)
	}
	j.Reply, j.ShowPrompts, j.Trace = r, r.returnTokenIDs, r.returnSteps || r.speculation != nil
	return j, r
}

// takeAlternatives takes a number of them. Some clients send a chat's true or false in its place.
func takeAlternatives(o wire.Object, name string) *int {
	if takeIf(o, name, "true") {
		return new(1)
	}
	takeIf(o, name, "false")
	return wire.Optional[int](o, name)
}

// takeIf takes a field only if it is written so.
func takeIf(o wire.Object, name, written string) bool {
	return string(o.Peek(name)) == written && o.Take(name) != nil
}

func takeTruncation(o wire.Object) int {
	const name = "truncate_prompt_tokens"
	if takeIf(o, name, "-1") {
		return -1
	}
	return job.TakeCount(o, name)
}

// fitsVocabulary refuses a list or an object of token ids that is longer than any set of them.
func (d *Dialect) fitsVocabulary(o wire.Object, name string) bool {
	count := o.Peek(name).Len()
	if count > d.Info.Vocabulary {
		o.Refuse(name, "holds %d ids, over the limit of %d, the size of the vocabulary: give each once",
			count, d.Info.Vocabulary)
	}
	return count <= d.Info.Vocabulary
}

func (d *Dialect) takeTokenSet(o wire.Object, name string) []int32 {
	if !d.fitsVocabulary(o, name) {
		return nil
	}
	return o.TokenIDs(name)
}

func (d *Dialect) takeBias(o wire.Object) (bias map[int32]float64) {
	const name = "logit_bias"
	if !d.fitsVocabulary(o, name) {
		return nil
	}
	if value := o.Take(name); value != nil && json.Unmarshal(value, &bias) != nil {
		o.Refuse(name, "must be an object from token ids to numbers")
	}
	return bias
}

func takePrediction(o wire.Object) *string {
	value := o.Take("prediction")
	if value == nil {
		return nil
	}
	prediction := o.Nested("prediction", value)
	requireType(prediction, "content")
	prediction.Require("content")
	text, _ := takeContent(prediction, "")
	prediction.RefuseRest(nil)
	return &text
}
