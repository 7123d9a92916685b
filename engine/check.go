package engine

import (
	"cmp"
	"errors"
	"slices"
	"unicode/utf8"

	"hunch/sampler"
)

// maxChoices bounds the streams of one call, which take some 400 bytes each while they wait.
const maxChoices = 1 << 20

// check refuses a request before anything is made for it. Only its sampling settings are left, to [sampler.NewRules].
func (e *Engine) check(r Request, prompts [][]int32, n int) error {
	switch {
	case len(prompts) == 0:
		return refuse("prompt", "prompt is an empty list: it needs at least one text")
	case n < 1 || n > maxChoices/len(prompts):
		return refuse("n", "n is %d for %d prompts: together they must make from 1 to %d choices",
			n, len(prompts), maxChoices)
	}
	for _, prompt := range prompts {
		if err := e.checkLength(r, prompt); err != nil {
			return err
		}
		if err := e.checkTokens("prompt", prompt); err != nil {
			return err
		}
	}
	return cmp.Or(
		e.checkStops(r), e.checkSpeculation(r),
		e.checkTokens("allowed_token_ids", r.AllowedTokens), e.checkBias(r.LogitBias),
		e.checkLogprobs("logprobs", r.Logprobs), e.checkLogprobs("prompt_logprobs", r.PromptLogprobs),
	)
}

func (e *Engine) checkLength(r Request, tokens []int32) error {
	context, prompt := e.info.MaxModelLen, len(tokens)
	switch room, most := context-prompt, e.maxTokens(r, tokens); {
	case prompt == 0:
		return refuse("prompt", "prompt is empty: it needs at least one token")
	case r.MaxTokens < 0:
		return refuse("max_tokens", "max_tokens is %d: it must be at least 1", r.MaxTokens)
	case room < 1:
		return refuse("prompt", "this model's maximum context length is %d tokens, and the prompt has %d, "+
			"which leaves no room for output: shorten it", context, prompt)
	case r.MaxTokens > room:
		return refuse("max_tokens", "this model's maximum context length is %d tokens, and the request needs %d "+
			"(%d in the prompt, %d of max_tokens): shorten the prompt or lower max_tokens",
			context, uint64(prompt)+uint64(r.MaxTokens), prompt, r.MaxTokens)
	case r.MinTokens < 0 || r.MinTokens > most:
		return refuse("min_tokens", "min_tokens is %d: it must be from 0 to max_tokens, %d", r.MinTokens, most)
	}
	return nil
}

func (e *Engine) checkTokens(field string, tokens []int32) error {
	for i, id := range tokens {
		if id < 0 || int(id) >= e.info.Vocabulary {
			return refuse(field, "%s[%d] is %d: token ids must be from 0 to %d", field, i, id, e.info.Vocabulary-1)
		}
	}
	return nil
}

func (e *Engine) checkStops(r Request) error {
	if len(r.Stop) > 0 && e.text.tokenizer == nil {
		return refuseText("stop")
	}
	for i, stop := range r.Stop {
		if stop == "" || !utf8.ValidString(stop) {
			return refuse("stop", "stop[%d] is %q: a stop string must be UTF-8 and not empty", i, stop)
		}
	}
	return e.checkTokens("stop_token_ids", r.StopTokens)
}

func (e *Engine) checkSpeculation(r Request) error {
	if tokens := valueOr(r.SpeculativeTokens, 0); tokens < 0 {
		return refuse("num_speculative_tokens", "num_speculative_tokens is %d: it must be 0 or more", tokens)
	}
	if len(r.Prediction) > e.info.MaxModelLen {
		return refuse("prediction", "prediction has %d tokens, more than this model's maximum context length of %d: "+
			"shorten it", len(r.Prediction), e.info.MaxModelLen)
	}
	return e.checkTokens("prediction", r.Prediction)
}

func (e *Engine) checkBias(bias map[int32]float64) error {
	for id := range bias {
		if id < 0 || int(id) >= e.info.Vocabulary {
			return refuse("logit_bias", "logit_bias has the id %d: ids must be from 0 to %d", id, e.info.Vocabulary-1)
		}
	}
	return nil
}

func (e *Engine) checkLogprobs(field string, top *int) error {
	if n, most := valueOr(top, 0), min(e.options.MaxLogprobs, e.info.Vocabulary); n < 0 || n > most {
		return refuse(field, "%s asks for %d alternatives: it must be from 0 to %d (--max-logprobs)", field, n, most)
	}
	return nil
}

// drawable is false for an end token that a checkpoint names, but its model can never write.
func (e *Engine) drawable(id int32) bool { return id >= 0 && int(id) < e.info.Vocabulary }

func (e *Engine) samplingRules(r Request, endTokens []int32) (*sampler.Rules, error) {
	undrawable := func(id int32) bool { return !e.drawable(id) }
	if r.Format != nil {
		r.MinTokens = 0 // Its masks hold back the end.
	}
	settings := override(e.defaults.sampling, r.Temperature, r.TopK, r.TopP, r.MinP)
	rules, err := sampler.NewRules(settings, sampler.Adjustments{
		Repetition: valueOr(r.RepetitionPenalty, e.defaults.repetition),
		Presence:   r.PresencePenalty, Frequency: r.FrequencyPenalty, Bias: r.LogitBias, Allowed: r.AllowedTokens,
		Ends: slices.DeleteFunc(slices.Clone(endTokens), undrawable), MinTokens: r.MinTokens,
	})
	if bad, ok := errors.AsType[*sampler.SettingError](err); ok {
		return nil, refuse(bad.Field, "%v", bad)
	}
	return rules, err
}
