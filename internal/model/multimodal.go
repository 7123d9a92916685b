package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Of a multimodal checkpoint only the language model is read. Without images it is a plain model of its family: even
// Qwen's three rotations then all turn by the token's position.

// textTypes has the model_type of the text_config of each multimodal family.
var textTypes = map[string]string{
	"gemma3": "gemma3_text", "gemma4": "gemma4_text", "mistral3": "mistral", "qwen3_vl": "qwen3_vl_text",
	"qwen3_5": "qwen3_5_text", "qwen3_5_moe": "qwen3_5_moe_text",
}

// outerKeys are what config.json says of the whole checkpoint. They win over those of text_config.
var outerKeys = slices.AppendSeq([]string{
	"model_type", "architectures", "tie_word_embeddings", "eos_token_id", "quantization_config", "compression_config",
}, maps.Keys(foreignInConfig))

// languageModel returns the config.json that the language model would have alone, or nil if it is alone already.
func languageModel(text json.RawMessage) (json.RawMessage, error) {
	var f struct {
		Type string `json:"model_type"`
	}
	var outer, inner jsonObject
	if cmp.Or(json.Unmarshal(text, &f), json.Unmarshal(text, &outer)) != nil || textTypes[f.Type] == "" {
		return nil, nil // The reader reports what is malformed.
	}
	if json.Unmarshal(outer["text_config"], &inner) != nil || inner == nil {
		return nil, fmt.Errorf("model_type %q needs an object text_config: download the file again", f.Type)
	}
	want := textTypes[f.Type]
	if got := want; isSet(inner["model_type"]) && (json.Unmarshal(inner["model_type"], &got) != nil || got != want) {
		return nil, fmt.Errorf("text_config's model_type %s is not supported: use a %s with %q",
			inner["model_type"], f.Type, want)
	}
	keys := outerKeys
	if !isSet(inner["dtype"]) && !isSet(inner["torch_dtype"]) {
		keys = slices.Concat(keys, []string{"dtype", "torch_dtype"})
	}
	for _, key := range keys {
		if isSet(outer[key]) {
			inner[key] = outer[key]
		}
	}
	return json.Marshal(inner)
}

// textPrefixes are the beginnings of a plain model's names, and how multimodal checkpoints spell them.
var textPrefixes = []struct{ plain, stored string }{
	{"model.", "model.language_model."},
	{"model.", "language_model.model."},
	{headModule, "language_model." + headModule},
}

// spellings are the names that a plain model's module or tensor may have in any checkpoint.
func spellings(name string) []string {
	names := []string{name}
	for _, p := range textPrefixes {
		if rest, ok := strings.CutPrefix(name, p.plain); ok {
			names = append(names, p.stored+rest)
		}
	}
	return names
}

// forImages reports whether a multimodal checkpoint's tensor is outside the language model.
func forImages(tensor string) bool {
	module, _, _ := strings.Cut(strings.TrimPrefix(tensor, "model."), ".")
	return slices.Contains([]string{"visual", "vision_tower", "multi_modal_projector", "embed_vision"}, module)
}
