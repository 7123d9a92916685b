package engine

import (
	"cmp"
	"slices"

	"github.com/rs/zerolog"

	"hunch/internal/model"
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

// maxTokens is the length at which an output ends, for a prompt that has passed the check.
func (e *Engine) maxTokens(r Request, prompt []int32) int {
	room := e.info.MaxModelLen - len(prompt)
	return min(cmp.Or(r.MaxTokens, e.defaults.maxTokens, room), room)
}

func (e *Engine) endTokens(r Request) []int32 {
	if r.IgnoreEOS {
		return r.StopTokens
	}
	return slices.Concat(r.StopTokens, e.defaults.endTokens)
}
