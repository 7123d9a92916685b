package engine

import (
	"cmp"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/rs/zerolog"

	"hunch/internal/model"
	"hunch/proposer"
	"hunch/sampler"
)

// defaults are what a checkpoint says about requests.
type defaults struct {
	sampling   sampler.Settings
	repetition float64
	maxTokens  int // 0: the rest of the context
	endTokens  []int32
}

func newDefaults(config model.Config, t text, log zerolog.Logger) defaults {
	off, given := sampler.Settings{Temperature: 1, TopP: 1}, config.Sampling
	d := defaults{
		sampling:  override(off, given.Temperature, given.TopK, given.TopP, given.MinP),
		maxTokens: max(valueOr(given.MaxNewTokens, 0), 0),
		endTokens: slices.Clone(config.EndIDs),
	}
	if _, err := d.sampling.Filter(); err != nil {
		log.Warn().Err(err).Msg("the sampling defaults of generation_config.json are not applied")
		d.sampling = off
	}
	if d.repetition = valueOr(given.RepetitionPenalty, 1); d.repetition <= 0 {
		log.Warn().Float64("repetition_penalty", d.repetition).Msg("generation_config.json's penalty is not applied")
		d.repetition = 1
	}
	if t.tokenizer != nil {
		if id, ok := t.tokenizer.EOS(); ok {
			d.endTokens = append(d.endTokens, id)
		}
	}
	return d
}

func override(s sampler.Settings, temperature *float64, topK *int, topP, minP *float64) sampler.Settings {
	return sampler.Settings{
		Temperature: valueOr(temperature, s.Temperature),
		TopK:        valueOr(topK, s.TopK),
		TopP:        valueOr(topP, s.TopP),
		MinP:        valueOr(minP, s.MinP),
	}
}

func valueOr[T any](value *T, absent T) T {
	if value == nil {
		return absent
	}
	return *value
}

// newSequence checks a request, and does all the work that grows with its size, so that the loop need not.
func (e *Engine) newSequence(r Request) (*sequence, error) {
	limit, err := e.limit(r)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(
		e.checkTokens("prompt", r.Prompt), e.checkStops(r, limit), e.checkSpeculation(r),
		e.checkTokens("allowed_token_ids", r.AllowedTokens), e.checkBias(r.LogitBias),
		e.checkLogprobs("logprobs", r.Logprobs), e.checkLogprobs("prompt_logprobs", r.PromptLogprobs),
	); err != nil {
		return nil, err
	}

	state := &request{
		minTokens:      r.MinTokens,
		logprobs:       wantLogprobs(r.Logprobs),
		promptLogprobs: wantLogprobs(r.PromptLogprobs),
		endTokens:      slices.Clone(r.StopTokens),
		text:           newStopFilter(r.Stop, r.IncludeStop),
		stream:         newStream(),
		trace:          r.Trace,
		usage:          Usage{PromptTokens: len(r.Prompt)},
	}
	if !r.IgnoreEOS {
		state.endTokens = append(state.endTokens, e.defaults.endTokens...)
	}
	slices.Sort(state.endTokens)
	if state.source, err = e.source(r, state.endTokens); err != nil {
		return nil, err
	}
	if e.text.tokenizer != nil {
		state.decoder = e.text.tokenizer.NewDecoder(!r.KeepSpecialTokens)
	}
	s := e.options.Speculation
	state.longestDraft = min(valueOr(r.SpeculativeTokens, s.Tokens), s.Tokens)
	if s.lookup() && state.longestDraft > 0 {
		state.lookup = proposer.NewLookup(r.Prompt, slices.Clone(r.Prediction), s.LookupMin, s.LookupMax)
	}
	seq := &sequence{tokens: slices.Clone(r.Prompt), prompt: len(r.Prompt), limit: limit, request: state}
	if seq.uncached = r.PromptLogprobs != nil; !e.options.NoPrefixCaching {
		seq.cachePrefixes(r.CacheSalt)
	}
	return seq, nil
}

// limit is the length of prompt and output at which a request ends.
func (e *Engine) limit(r Request) (int, error) {
	context, prompt := e.info.MaxModelLen, len(r.Prompt)
	switch room := context - prompt; {
	case prompt == 0:
		return 0, refuse("prompt", "prompt is empty: it needs at least one token")
	case r.MaxTokens < 0:
		return 0, refuse("max_tokens", "max_tokens is %d: it must be at least 1", r.MaxTokens)
	case room < 1:
		return 0, refuse("prompt", "this model's maximum context length is %d tokens, and the prompt has %d, "+
			"which leaves no room for output: shorten it", context, prompt)
	case r.MaxTokens > room:
		return 0, refuse("max_tokens", "this model's maximum context length is %d tokens, and the request needs %d "+
			"(%d in the prompt, %d of max_tokens): shorten the prompt or lower max_tokens",
			context, uint64(prompt)+uint64(r.MaxTokens), prompt, r.MaxTokens)
	case r.MaxTokens > 0:
		return prompt + r.MaxTokens, nil
	case e.defaults.maxTokens > 0:
		return prompt + min(e.defaults.maxTokens, room), nil
	}
	return context, nil
}

func (e *Engine) checkTokens(field string, tokens []int32) error {
	for i, id := range tokens {
		if id < 0 || int(id) >= e.info.Vocabulary {
			return refuse(field, "%s[%d] is %d: token ids must be from 0 to %d", field, i, id, e.info.Vocabulary-1)
		}
	}
	return nil
}

func (e *Engine) checkStops(r Request, limit int) error {
	if most := limit - len(r.Prompt); r.MinTokens < 0 || r.MinTokens > most {
		return refuse("min_tokens", "min_tokens is %d: it must be from 0 to max_tokens, %d", r.MinTokens, most)
	}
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

func (e *Engine) source(r Request, endTokens []int32) (sampler.Source, error) {
	seed := sampler.Seed{Choice: r.Choice, Given: r.Seed != nil}
	if seed.Given {
		seed.Value = uint64(*r.Seed)
	} else {
		seed.Value = uint64(e.seeds.With(e.seedsUsed.Add(1)))
	}
	filter, err := override(e.defaults.sampling, r.Temperature, r.TopK, r.TopP, r.MinP).Filter()
	source := sampler.NewSource(filter, seed)
	// A checkpoint may name end tokens that can never be drawn.
	undrawable := func(id int32) bool { return id < 0 || int(id) >= e.info.Vocabulary }
	err = cmp.Or(err, source.Adjust(sampler.Adjustments{
		Repetition: valueOr(r.RepetitionPenalty, e.defaults.repetition),
		Presence:   r.PresencePenalty, Frequency: r.FrequencyPenalty, Bias: r.LogitBias, Allowed: r.AllowedTokens,
		Ends: slices.DeleteFunc(slices.Clone(endTokens), undrawable), MinTokens: r.MinTokens,
	}, r.Prompt))
	if bad, ok := errors.AsType[*sampler.SettingError](err); ok {
		return source, refuse(bad.Field, "%v", bad)
	}
	return source, err
}
