package openai

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

const (
	// maxStopBytes bounds a stop string, because the engine keeps a table for it.
	maxStopBytes = 1024
	// maxSaltBytes bounds cache_salt, which is hashed for each prompt.
	maxSaltBytes = 1024
	// maxIDBytes cuts short a client's id, which every chunk repeats.
	maxIDBytes = 128
)

// takeJob takes the fields that both completion routes have, but for max_tokens.
func (d *Dialect) takeJob(o wire.Object, requestID string) (job.Job, *reply) {
	j := job.Job{
		Request: engine.Request{
			Temperature:       wire.Optional[float64](o, "temperature"),
			TopK:              wire.Optional[int](o, "top_k"),
			TopP:              wire.Optional[float64](o, "top_p"),
			MinP:              wire.Optional[float64](o, "min_p"),
			MinTokens:         wire.Field(o, "min_tokens", 0),
			RepetitionPenalty: wire.Optional[float64](o, "repetition_penalty"),
			PresencePenalty:   wire.Field(o, "presence_penalty", 0.0),
			FrequencyPenalty:  wire.Field(o, "frequency_penalty", 0.0),
			LogitBias:         d.takeBias(o),
			AllowedTokens:     d.takeTokenSet(o, "allowed_token_ids"),
			CacheSalt:         takeSalt(o),
			Seed:              wire.Optional[int64](o, "seed"),
			Stop:              d.takeStop(o),
			IncludeStop:       wire.Field(o, "include_stop_str_in_output", false),
			StopTokens:        slices.Compact(slices.Sorted(slices.Values(d.takeTokenSet(o, "stop_token_ids")))),
			IgnoreEOS:         wire.Field(o, "ignore_eos", false),
			KeepSpecialTokens: !wire.Field(o, "skip_special_tokens", true),
			SpeculativeTokens: wire.Optional[int](o, "num_speculative_tokens"),
			PromptLogprobs:    wire.Optional[int](o, "prompt_logprobs"),
		},
		Predicted: takePrediction(o),
		N:         cmp.Or(takeCount(o, "n"), 1),
		KeepLast:  takeTruncation(o),
		Stream:    wire.Field(o, "stream", false),
	}
	if j.PromptLogprobs != nil && j.Stream {
		o.Refuse("prompt_logprobs", "cannot be streamed: leave out stream, or use echo with logprobs")
	}
	if j.N > d.MaxChoices {
		o.Refuse("n", "is %d, over the limit of %d choices a request (--max-choices)", j.N, d.MaxChoices)
	}

	r := &reply{
		Dialect: d, created: time.Now(),
		id: wire.Clip(cmp.Or(requestID, wire.Field(o, "request_id", ""), rand.Text()), maxIDBytes),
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

// takeCount returns 0 only if the field is absent.
func takeCount(o wire.Object, name string) int {
	count := wire.Optional[int](o, name)
	if count == nil {
		return 0
	}
	if *count < 1 {
		o.Refuse(name, "is %d: it must be at least 1", *count)
		return 0
	}
	return *count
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
	return takeCount(o, name)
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

func takeSalt(o wire.Object) string {
	salt := wire.Field(o, "cache_salt", "")
	if len(salt) > maxSaltBytes {
		o.Refuse("cache_salt", "is over the limit of %d bytes: use a digest of it", maxSaltBytes)
	}
	return salt
}

func (d *Dialect) takeStop(o wire.Object) (stops []string) {
	value := o.Take("stop")
	switch stop, isText := value.Text(); {
	case isText:
		stops = []string{stop}
	case value.IsList() && value.Len() > d.MaxStopStrings:
		o.Refuse("stop", "holds %d strings, over the limit of %d (--max-stop-strings)", value.Len(), d.MaxStopStrings)
	case value != nil && json.Unmarshal(value, &stops) != nil:
		o.Refuse("stop", "must be a string or a list of strings")
	}
	if slices.ContainsFunc(stops, func(stop string) bool { return len(stop) > maxStopBytes }) {
		o.Refuse("stop", "holds a string over the limit of %d bytes", maxStopBytes)
	}
	return stops
}

func takePrediction(o wire.Object) *string {
	value := o.Take("prediction")
	if value == nil {
		return nil
	}
	prediction := o.Nested("prediction", value)
	requireType(prediction, "content")
	prediction.Require("content")
	text := takeContent(prediction, "")
	prediction.RefuseRest(nil)
	return &text
}
