package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"hunch/internal/model"
	"hunch/sampler"
)

// defaults are what a checkpoint, and the options over it, say about requests.
type defaults struct {
	sampling   sampler.Settings
	repetition float64
	// maxTokens is for a request that gives no length, and outputLimit for all. 0 is the rest of the context.
	maxTokens, outputLimit int
	endTokens              []int32
	variables              map[string]json.RawMessage
}

var unfiltered = sampler.Settings{Temperature: 1, TopP: 1}

// readDefaults passes over a checkpoint's settings that are out of range, and refuses those that the options give.
func readDefaults(config model.Config, o Options) (defaults, error) {
	d := defaults{sampling: unfiltered, repetition: 1, endTokens: slices.Clone(config.EndIDs)}
	switch {
	case o.GenerationConfig != "":
		_, err := os.Stat(filepath.Join(o.GenerationConfig, "generation_config.json"))
		if err = cmp.Or(err, d.take(config.Sampling)); err != nil {
			return d, fmt.Errorf("--generation-config must be auto, vllm or a folder with valid settings: %w", err)
		}
		d.outputLimit = d.maxTokens
	case !o.IgnoreGenerationConfig:
		if err := d.take(config.Sampling); err != nil {
			o.Logger.Warn().Err(err).Msg("some sampling defaults of generation_config.json are not applied")
		}
	}
	if err := d.takeOverrides(o.GenerationOverrides); err != nil {
		return d, fmt.Errorf("--override-generation-config: %w", err)
	}
	if err := d.takeVariables(o.ChatVariables); err != nil {
		return d, fmt.Errorf("--default-chat-template-kwargs: %w", err)
	}
	return d, nil
}

// take applies those of the filters, the penalty and the length that are in range.
func (d *defaults) take(given model.Sampling) error {
	sampling := override(d.sampling, given.Temperature, given.TopK, given.TopP, given.MinP)
	_, err := sampling.Filter()
	if err == nil {
		d.sampling = sampling
	}
	if penalty := valueOr(given.RepetitionPenalty, d.repetition); penalty > 0 {
		d.repetition = penalty
	} else {
		err = errors.Join(err, fmt.Errorf("repetition_penalty is %v: it must be above 0", penalty))
	}
	if length := valueOr(given.MaxNewTokens, d.maxTokens); length >= 0 {
		d.maxTokens = length
	} else {
		err = errors.Join(err, fmt.Errorf("max_new_tokens is %d: it must be above 0", length))
	}
	return err
}

func (d *defaults) takeOverrides(text json.RawMessage) error {
	if len(text) == 0 {
		return nil
	}
	// A key that is absent keeps its value, and one that is null turns its setting off.
	var own model.Sampling
	s := d.sampling
	merged := model.Sampling{
		Temperature: &s.Temperature, TopK: &s.TopK, TopP: &s.TopP, MinP: &s.MinP,
		RepetitionPenalty: new(d.repetition), MaxNewTokens: new(d.maxTokens),
	}
	if err := cmp.Or(json.Unmarshal(text, &own), json.Unmarshal(text, &merged)); err != nil {
		return fmt.Errorf(`it must be a JSON object like {"temperature": 0.6} (%w)`, err)
	}
	d.sampling, d.repetition, d.maxTokens = unfiltered, 1, 0
	d.outputLimit = valueOr(own.MaxNewTokens, d.outputLimit)
	return d.take(merged)
}

func (d *defaults) takeVariables(text json.RawMessage) error {
	if err := json.Unmarshal(text, &d.variables); len(text) > 0 && err != nil {
		return fmt.Errorf(`it must be a JSON object like {"enable_thinking": false} (%w)`, err)
	}
	for _, name := range []string{"messages", "tools", "add_generation_prompt"} {
		if d.variables[name] != nil {
			return fmt.Errorf("%s comes from each request: leave it out", name)
		}
	}
	return nil
}

// chatVariables adds those that a chat leaves out or sets to null.
func (d defaults) chatVariables(own map[string]any) map[string]any {
	if len(d.variables) == 0 {
		return own
	}
	all := maps.Collect(maps.All(own))
	for name, value := range d.variables {
		if given, _ := json.Marshal(own[name]); string(given) == "null" { // The caller meets any error again.
			all[name] = value
		}
	}
	return all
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
	return min(cmp.Or(r.MaxTokens, e.defaults.maxTokens, room), cmp.Or(e.defaults.outputLimit, room), room)
}

// endTokens lists the request's own first.
func (e *Engine) endTokens(r Request) []int32 {
	if r.IgnoreEOS && r.Format == nil {
		return r.StopTokens
	}
	return slices.Concat(r.StopTokens, e.defaults.endTokens)
}
