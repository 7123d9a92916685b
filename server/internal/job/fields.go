package job

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"

	"hunch/engine"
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

// Parse is [wire.Parse], and also checks the model if the body names one.
func (s Setup) Parse(body []byte, bulk ...string) (wire.Object, error) {
	o, err := wire.Parse(body, bulk...)
	if err != nil {
		return o, err
	}
	if model := wire.Field(o, "model", ""); model != "" && !slices.Contains(s.ModelNames, model) {
		return o, wire.Errorf(http.StatusNotFound, "model",
			"the model %.200q does not exist here: use %q, or leave model out", model, s.ModelNames[0])
	}
	return o, nil
}

// TakeID returns the end of a reply's id. The header's, which may be empty, wins over the body's.
func TakeID(o wire.Object, header string) string {
	return wire.Clip(cmp.Or(header, wire.Field(o, "request_id", ""), rand.Text()), maxIDBytes)
}

// TakeSampling takes the fields that every dialect has under vLLM's names.
func TakeSampling(o wire.Object) engine.Request {
	r := engine.Request{
		Temperature:       wire.Optional[float64](o, "temperature"),
		TopK:              wire.Optional[int](o, "top_k"),
		TopP:              wire.Optional[float64](o, "top_p"),
		MinP:              wire.Optional[float64](o, "min_p"),
		MinTokens:         wire.Field(o, "min_tokens", 0),
		RepetitionPenalty: wire.Optional[float64](o, "repetition_penalty"),
		PresencePenalty:   wire.Field(o, "presence_penalty", 0.0),
		FrequencyPenalty:  wire.Field(o, "frequency_penalty", 0.0),
		Seed:              wire.Optional[int64](o, "seed"),
		IgnoreEOS:         wire.Field(o, "ignore_eos", false),
		CacheSalt:         wire.Field(o, "cache_salt", ""),
		SpeculativeTokens: wire.Optional[int](o, "num_speculative_tokens"),
	}
	if r.Seed != nil && *r.Seed == -1 { // as in vLLM and llama.cpp
		r.Seed = nil
	}
	if len(r.CacheSalt) > maxSaltBytes {
		o.Refuse("cache_salt", "is over the limit of %d bytes: use a digest of it", maxSaltBytes)
	}
	return r
}

// TakeCount takes a number that must be at least 1, and returns 0 if there is none.
func TakeCount(o wire.Object, name string) int {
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

// TakeStop takes a stop string, or a list of them.
func (s Setup) TakeStop(o wire.Object, name string) (stops []string) {
	value := o.Take(name)
	switch stop, isText := value.Text(); {
	case isText:
		stops = []string{stop}
	case value.IsList() && value.Len() > s.MaxStopStrings:
		o.Refuse(name, "holds %d strings, over the limit of %d (--max-stop-strings)", value.Len(), s.MaxStopStrings)
	case value != nil && json.Unmarshal(value, &stops) != nil:
		o.Refuse(name, "must be a string or a list of strings")
	}
	if slices.ContainsFunc(stops, func(stop string) bool { return len(stop) > maxStopBytes }) {
		o.Refuse(name, "holds a string over the limit of %d bytes", maxStopBytes)
	}
	return stops
}

// TakeVariables takes the chat template's, and leaves their values as they were written: a template prints 1.0 unlike
// 1, and keys in their order.
func TakeVariables(o wire.Object) map[string]any {
	const name = "chat_template_kwargs"
	written, variables := o.Take(name), map[string]any{}
	if written != nil && !written.IsObject() {
		o.Refuse(name, "must be an object")
		return nil
	}
	for key, value := range written.Members() {
		variables[key] = json.RawMessage(value)
	}
	return variables
}
