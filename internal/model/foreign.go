package model

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
)

// foreign lists settings that change the arithmetic in transformers, vLLM or a quantiser's own loader, and that nothing
// here carries out. Each has the value with which it changes nothing; so does null, and so does an empty object.
type foreign map[string]any

var (
	foreignInConfig = foreign{
		"is_causal":            true,
		"per_layer_config":     false,
		"logit_scale":          1.0,
		"llama_4_scaling":      false,
		"transformers_weights": "model.safetensors",
		"quantization":         false, // MLX's
	}
	foreignInRope = foreign{
		"extrapolation_factor": 1.0,
		"llama_4_scaling_beta": 0.0,
		"rope_dim":             false,
		"use_fope":             false,
		"full_attention":       false, // a rotation for each kind of layer
		"sliding_attention":    false,
	}
	foreignInQuantisation = foreign{
		"rotation":     false, // GPTQModel's, whose activations need a Hadamard transform
		"adapter":      false,
		"load_in_4bit": false,
		"load_in_8bit": false,
	}
)

// foreignFor is foreignInConfig without what a family reads for itself.
func foreignFor(modelType string) foreign {
	own := maps.Clone(foreignInConfig)
	if modelType == "gemma4" || modelType == "gemma4_text" {
		delete(own, "per_layer_config")
	}
	return own
}

// find names the first of the settings that a JSON object has in effect, with its value if that is short.
func (f foreign) find(text []byte) (setting string, found bool) {
	const longestShown = 40
	var fields jsonObject
	_ = json.Unmarshal(text, &fields) // The object's own reader reports what is no object.
	for _, key := range slices.Sorted(maps.Keys(f)) {
		var value any
		_ = json.Unmarshal(fields[key], &value) // One that is missing stays nil.
		if value == nil || value == f[key] || reflect.DeepEqual(value, map[string]any{}) {
			continue
		}
		if shown, _ := json.Marshal(value); len(shown) <= longestShown {
			return key + " " + string(shown), true
		}
		return key, true
	}
	return "", false
}
