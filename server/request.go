package server

import (
	"net/http"
	"slices"

	"hunch/engine"
)

// job is a request in the terms that both completion routes share.
type job struct {
	engine.Request

	stream bool
	// finalUsage asks for a last chunk with usage and no choice, and runningUsage for usage in every chunk.
	finalUsage, runningUsage bool
	returnTokenIDs           bool
}

// readRequest parses the body and takes the fields that both routes have. Faults in fields are left in the object.
func (s *server) readRequest(c *client) (object, job, error) {
	body, err := c.readBody(s.options.MaxBodyBytes)
	if err != nil {
		return object{}, job{}, err
	}
	o, err := parseObject(body)
	if err != nil {
		return object{}, job{}, err
	}
	if model := field(o, "model", ""); model != "" && !slices.Contains(s.options.ModelNames, model) {
		return object{}, job{}, newError(http.StatusNotFound, "model",
			"the model %.200q does not exist here: use %q, or leave model out", model, s.options.ModelNames[0])
	}

	j := job{
		Request: engine.Request{
			MaxTokens:         takeTokenLimit(o, "max_tokens"),
			Temperature:       optional[float64](o, "temperature"),
			TopK:              optional[int](o, "top_k"),
			TopP:              optional[float64](o, "top_p"),
			MinP:              optional[float64](o, "min_p"),
			Seed:              optional[int64](o, "seed"),
			Stop:              field[stringList](o, "stop", nil),
			IncludeStop:       field(o, "include_stop_str_in_output", false),
			StopTokens:        field[tokenList](o, "stop_token_ids", nil),
			IgnoreEOS:         field(o, "ignore_eos", false),
			KeepSpecialTokens: !field(o, "skip_special_tokens", true),
		},
		stream: field(o, "stream", false),
		// Without a tokenizer the ids are all that there is to give.
		returnTokenIDs: field(o, "return_token_ids", false) || !s.info.HasTokenizer,
	}
	if data := o.take("stream_options"); data != nil {
		options := o.nested("stream_options", data)
		j.finalUsage = field(options, "include_usage", false)
		j.runningUsage = field(options, "continuous_usage_stats", false) && j.finalUsage
		options.finish(unreadInStreamOptions)
	}
	return o, j, nil
}

// takeTokenLimit returns 0 only if the field is absent, since the engine reads 0 as no limit.
func takeTokenLimit(o object, name string) int {
	limit := optional[int](o, name)
	if limit == nil {
		return 0
	}
	if *limit < 1 {
		o.refuse(name, "is %d: it must be at least 1", *limit)
	}
	return *limit
}
