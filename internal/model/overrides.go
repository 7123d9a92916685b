package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
)

// Overrides change what a model's folder says.
type Overrides struct {
	// Config is a JSON object whose keys replace those of config.json, each with all that it holds.
	Config json.RawMessage `json:",omitempty"`
	// GenerationDir is a folder whose generation_config.json replaces the model's.
	GenerationDir string
}

type jsonObject = map[string]json.RawMessage

// apply returns the text of a config.json with the overrides. An override wins in whichever spelling the file has.
// Of a multimodal file it returns the language model's part, which the keys of a text_config override one by one.
func (o Overrides) apply(text json.RawMessage) (json.RawMessage, error) {
	inner, err := languageModel(text)
	if inner != nil {
		text = inner
	}
	if err != nil || len(o.Config) == 0 {
		return text, err
	}
	var fields, changes, nested jsonObject
	err = cmp.Or(json.Unmarshal(text, &fields), json.Unmarshal(o.Config, &changes))
	if inner != nil && isSet(changes["text_config"]) {
		err = cmp.Or(err, json.Unmarshal(changes["text_config"], &nested))
	}
	if err != nil {
		return nil, fmt.Errorf("it and its overrides must be JSON objects (%w)", err)
	}
	merged := oneSpelling(fields)
	maps.Copy(merged, oneSpelling(changes))
	maps.Copy(merged, oneSpelling(nested))
	return json.Marshal(merged)
}

func isSet(value json.RawMessage) bool { return value != nil && string(value) != "null" }

// oneSpelling gives settings their older keys, in which the rotation's scaling can change without its base.
func oneSpelling(fields jsonObject) jsonObject {
	spelled := jsonObject{}
	maps.Copy(spelled, fields)
	// A rotation for each kind of layer has no older key. Its reader lets the older ones win.
	var byKind ropesByKind
	if json.Unmarshal(fields["rope_parameters"], &byKind) == nil && byKind != (ropesByKind{}) {
		delete(spelled, "rope_parameters")
		spelled = oneSpelling(spelled)
		spelled["rope_parameters"] = fields["rope_parameters"]
		return spelled
	}
	if isSet(fields["dtype"]) {
		spelled["torch_dtype"] = fields["dtype"]
	}
	if parameters := fields["rope_parameters"]; parameters != nil && !isSet(fields["rope_scaling"]) {
		spelled["rope_scaling"] = parameters
	}
	delete(spelled, "dtype")
	delete(spelled, "rope_parameters")

	for _, key := range []string{"rope_parameters", "rope_scaling"} {
		var rope jsonObject
		if json.Unmarshal(fields[key], &rope) != nil {
			continue // The reader reports it.
		}
		for _, shared := range []string{"rope_theta", "partial_rotary_factor"} {
			if isSet(rope[shared]) {
				spelled[shared] = rope[shared]
			}
			delete(rope, shared)
		}
		if rope != nil {
			spelled["rope_scaling"], _ = json.Marshal(rope) // It was just read.
		}
	}
	return spelled
}
