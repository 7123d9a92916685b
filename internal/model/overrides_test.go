package model

import (
	"encoding/json"
	"reflect"
	"testing"

	"hunch/internal/model/modeltest"
)

func TestOverridesWinInEverySpelling(t *testing.T) {
	files := []object{
		{"rope_theta": 5e5, "rope_scaling": object{"type": "linear", "factor": 2}, "torch_dtype": "float16"},
		{"rope_parameters": object{"rope_type": "linear", "factor": 2, "rope_theta": 5e5}, "dtype": "float16"},
	}
	yarn := object{"rope_type": "yarn", "factor": 4}
	for overrides, changes := range map[string]object{
		`{}`: {},
		`{"rope_scaling": {"rope_type": "yarn", "factor": 4}}`:    {"rope_scaling": yarn},
		`{"rope_parameters": {"rope_type": "yarn", "factor": 4}}`: {"rope_scaling": yarn},
		`{"rope_parameters": {"rope_theta": 7}}`:                  {"rope_scaling": nil, "rope_theta": 7},
		`{"rope_scaling": null}`:                                  {"rope_scaling": nil},
		`{"rope_theta": 7}`:                                       {"rope_theta": 7},
		`{"torch_dtype": "bfloat16"}`:                             {"torch_dtype": "bfloat16"},
		`{"dtype": "bfloat16"}`:                                   {"torch_dtype": "bfloat16"},
		`{"max_position_embeddings": 99}`:                         {"max_position_embeddings": 99},
	} {
		for key, value := range files[0] {
			if _, changed := changes[key]; !changed {
				changes[key] = value
			}
		}
		want := must(ReadConfig(configFolder(t, changes)))(t)
		for _, file := range files {
			got := must(Overrides{Config: json.RawMessage(overrides)}.ReadConfig(configFolder(t, file)))(t)
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s over %v:\n got %+v\nwant %+v", overrides, file, got, want)
			}
		}
	}
}

func TestOverridesAreCheckedLikeTheFile(t *testing.T) {
	for overrides, want := range map[string]string{
		`[1]`:                    "must be JSON objects",
		`{"model_type": "gpt2"}`: `"gpt2" is not supported`,
		`{"rope_parameters": 4}`: "not valid",
		`{"rope_scaling": {"rope_type": "dynamic", "factor": 2}}`: `"dynamic" is not supported`,
	} {
		_, err := Overrides{Config: json.RawMessage(overrides)}.ReadConfig(configFolder(t, nil))
		wantError(t, err, want)
	}
}

func TestAnotherFoldersGenerationConfigReplacesTheModels(t *testing.T) {
	dir, other := configFolder(t, nil), t.TempDir()
	modeltest.WriteJSON(t, dir, "generation_config.json", object{"top_k": 5, "eos_token_id": 1})
	modeltest.WriteJSON(t, other, "generation_config.json", object{"top_p": 0.5, "eos_token_id": 2})
	got := must(Overrides{GenerationDir: other}.ReadConfig(dir))(t)
	if !reflect.DeepEqual([]any{got.Sampling, got.EndIDs}, []any{Sampling{TopP: new(0.5)}, []int32{2}}) {
		t.Errorf("got %+v and the end tokens %v", got.Sampling, got.EndIDs)
	}
}
