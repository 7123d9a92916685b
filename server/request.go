package server

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"slices"

	"hunch/engine"
)

// maxStopBytes bounds a stop string, because every choice keeps a table for it.
const maxStopBytes = 1024

// job is a request in the terms that both completion routes share.
type job struct {
	// Request is what the choices have in common: all but Prompt and Choice.
	engine.Request
	prompts []prompt
	// n is the number of choices for each prompt.
	n int
	// keepLast, unless 0, cuts a prompt to its last tokens. -1 keeps what leaves room for the output.
	keepLast int
	// promptOnly drops the one token that the engine has to draw for a request that wants none.
	promptOnly bool

	// spellLogprobs gives a choice's logprobs in the route's form. It is nil unless they are asked for.
	spellLogprobs func(news) any
	// promptAlternatives is the field prompt_logprobs. An echo may make the engine compute more.
	promptAlternatives *int

	id     string
	stream bool
	// finalUsage asks for a last chunk with usage and no choice, and runningUsage for usage in every chunk.
	finalUsage, runningUsage    bool
	returnTokenIDs, returnSteps bool
}

type prompt struct {
	tokens []int32
	// echo precedes the text of its choices.
	echo string
}

// readObject parses the body, and checks the model if it names one.
func (s *server) readObject(c *client) (object, error) {
	o, err := c.readObject(s.options.MaxBodyBytes)
	if err != nil {
		return object{}, err
	}
	if model := field(o, "model", ""); model != "" && !slices.Contains(s.options.ModelNames, model) {
		return object{}, newError(http.StatusNotFound, "model",
			"the model %.200q does not exist here: use %q, or leave model out", model, s.options.ModelNames[0])
	}
	return o, nil
}

// takeJob takes the fields that both routes have.
func (s *server) takeJob(c *client, o object) job {
	j := job{
		Request: engine.Request{
			MaxTokens:         takeCount(o, "max_tokens"),
			Temperature:       optional[float64](o, "temperature"),
			TopK:              optional[int](o, "top_k"),
			TopP:              optional[float64](o, "top_p"),
			MinP:              optional[float64](o, "min_p"),
			MinTokens:         field(o, "min_tokens", 0),
			RepetitionPenalty: optional[float64](o, "repetition_penalty"),
			PresencePenalty:   field(o, "presence_penalty", 0.0),
			FrequencyPenalty:  field(o, "frequency_penalty", 0.0),
			LogitBias:         field[map[int32]float64](o, "logit_bias", nil),
			AllowedTokens:     field[tokenList](o, "allowed_token_ids", nil),
			CacheSalt:         field(o, "cache_salt", ""),
			Seed:              optional[int64](o, "seed"),
			Stop:              s.takeStop(o),
			IncludeStop:       field(o, "include_stop_str_in_output", false),
			StopTokens:        slices.Compact(slices.Sorted(slices.Values(field[tokenList](o, "stop_token_ids", nil)))),
			IgnoreEOS:         field(o, "ignore_eos", false),
			KeepSpecialTokens: !field(o, "skip_special_tokens", true),
			SpeculativeTokens: optional[int](o, "num_speculative_tokens"),
			Prediction:        s.takePrediction(o),
		},
		n:        cmp.Or(takeCount(o, "n"), 1),
		keepLast: takeTruncation(o),
		// Every chunk repeats the id, so a client's is cut short.
		id:     clip(cmp.Or(c.request.Header.Get(requestIDHeader), field(o, "request_id", ""), rand.Text()), 128),
		stream: field(o, "stream", false),
		// Without a tokenizer the ids are all that there is to give.
		returnTokenIDs: field(o, "return_token_ids", false) || !s.info.HasTokenizer,
		returnSteps:    field(o, "return_steps", false),
	}
	j.promptAlternatives = optional[int](o, "prompt_logprobs")
	if j.PromptLogprobs = j.promptAlternatives; j.PromptLogprobs != nil && j.stream {
		o.refuse("prompt_logprobs", "cannot be streamed: leave out stream, or use echo with logprobs")
	}
	if j.n > s.options.MaxChoices {
		o.refuse("n", "is %d, over the limit of %d choices a request (--max-choices)", j.n, s.options.MaxChoices)
	}
	if data := o.take("stream_options"); data != nil {
		options := o.nested("stream_options", data)
		j.finalUsage = field(options, "include_usage", false)
		j.runningUsage = field(options, "continuous_usage_stats", false) && j.finalUsage
		options.refuseRest(unreadInStreamOptions)
	}
	return j
}

func (s *server) takePrediction(o object) []int32 {
	data := o.take("prediction")
	if data == nil {
		return nil
	}
	prediction := o.nested("prediction", data)
	requireType(prediction, "content")
	if !prediction.has("content") {
		prediction.refuse("content", "is missing")
	}
	text := takeContent(prediction, "")
	prediction.refuseRest(nil)
	return s.encode(o, "prediction", text, false)
}

// takeCount returns 0 only if the field is absent.
func takeCount(o object, name string) int {
	count := optional[int](o, name)
	if count == nil {
		return 0
	}
	if *count < 1 {
		o.refuse(name, "is %d: it must be at least 1", *count)
		return 0
	}
	return *count
}

func takeTruncation(o object) int {
	const name = "truncate_prompt_tokens"
	if string(o.fields[name]) == "-1" {
		return field(o, name, 0)
	}
	return takeCount(o, name)
}

// truncate applies keepLast.
func (j job) truncate(tokens []int32, context int) []int32 {
	keep := j.keepLast
	if keep < 0 {
		keep = context - max(j.MaxTokens, 1)
	}
	if keep <= 0 || len(tokens) <= keep {
		return tokens
	}
	return tokens[len(tokens)-keep:]
}

func (s *server) takeStop(o object) []string {
	stops := field[stringList](o, "stop", nil)
	if limit := s.options.MaxStopStrings; len(stops) > limit {
		o.refuse("stop", "holds %d strings, over the limit of %d (--max-stop-strings)", len(stops), limit)
	}
	if slices.ContainsFunc(stops, func(stop string) bool { return len(stop) > maxStopBytes }) {
		o.refuse("stop", "holds a string over the limit of %d bytes", maxStopBytes)
	}
	return stops
}
