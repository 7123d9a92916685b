package model

import (
	"maps"
	"math"
	"reflect"
	"testing"

	"hunch/internal/model/modeltest"
)

func yarnWith(changes object) object {
	settings := object{"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 512}
	maps.Copy(settings, changes)
	return object{"rope_scaling": settings}
}

func quantisedBy(method string, settings object) object {
	settings["quant_method"] = method
	return object{"quantization_config": settings}
}

// YaRN's amplitude is (1 + 0.1 ln factor) × attn_factor. DeepSeek-R1-0528-Qwen3-8B has the first, to make it 1.
func TestYaRNsOwnAmplitude(t *testing.T) {
	for _, c := range []struct {
		settings object
		want     float64
	}{
		{object{"attn_factor": 0.8782488562869419}, 1},
		{object{"attn_factor": 0.5}, 0.5693147},
		{object{"attn_factor": 0.5, "apply_yarn_scaling": false}, 0.5},
		{object{"attn_factor": 0.5, "attention_factor": 1.25}, 1.25},
		{object{"attn_factor": nil, "extrapolation_factor": 1, "finetuned": true}, 1.1386294},
	} {
		got := must(ReadConfig(configFolder(t, yarnWith(c.settings))))(t).Rope.Amplitude
		if math.Abs(float64(got)-c.want) > 1e-6 {
			t.Errorf("%v gives %v, want %v", c.settings, got, c.want)
		}
	}
}

// Each pair means the same to transformers, GPTQModel or vLLM.
func TestSpellingsOfOneSetting(t *testing.T) {
	outside := yarnWith(object{"original_max_position_embeddings": 64})
	outside["original_max_position_embeddings"] = 512
	fp8 := object{"num_bits": 8, "type": "float", "strategy": "attn_head", "symmetric": true}
	for name, pair := range map[string][2]object{
		"the original context outside the rope": {outside, yarnWith(nil)},
		"an empty rope_scaling": {
			{"rope_scaling": object{}, "rope_parameters": yarnWith(nil)["rope_scaling"]}, yarnWith(nil),
		},
		"Mistral without sliding layers": {
			{"model_type": "mistral", "num_key_value_heads": 2, "layer_types": []string{"full_attention"}},
			{"model_type": "mistral", "num_key_value_heads": 2, "sliding_window": nil},
		},
		"settings that change nothing": {{"is_causal": true, "logit_scale": 1, "per_layer_config": object{}}, nil},
		"GPTQModel's other names": {
			{"quantization_config": object{"method": "gptq", "wbits": 4, "q_group_size": 64, "rotation": nil}},
			quantisedBy("gptq", object{"group_size": 64}),
		},
		"a scheme for attention alone": {compressed(object{"kv_cache_scheme": fp8}, object{
			"targets": []string{"LlamaAttention"}, "weights": nil, "input_activations": fp8,
		}, nil), nil},
	} {
		got, want := must(ReadConfig(configFolder(t, pair[0])))(t), must(ReadConfig(configFolder(t, pair[1])))(t)
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\ngot  %+v\nwant %+v", name, got, want)
		}
	}
}

func TestAWQMayPackItsHead(t *testing.T) {
	changes := quantisedBy("awq", object{"lm_head": true})
	changes["vocab_size"] = 96
	if head := must(ReadConfig(configFolder(t, changes)))(t).inventory().matrices[1]; head.shape().Group != 128 {
		t.Errorf("the head has the shape %+v", head.shape())
	}
}

func TestSettingsThatChangeTheArithmeticAreRefused(t *testing.T) {
	asymmetric := object{"num_bits": 8, "type": "float", "symmetric": false}
	for want, changes := range map[string]object{
		"is_causal false":        {"is_causal": false},
		"per_layer_config":       {"per_layer_config": object{"1": object{"rms_norm_eps": 0.1}}},
		"logit_scale 0.5":        {"logit_scale": 0.5},
		"llama_4_scaling":        {"llama_4_scaling": object{"beta": 0.1}},
		"transformers_weights":   {"transformers_weights": "other.safetensors"},
		`quantization {"bits":4`: {"quantization": object{"bits": 4, "group_size": 64}},

		"extrapolation_factor 0":    yarnWith(object{"extrapolation_factor": 0}),
		"llama_4_scaling_beta":      yarnWith(object{"llama_4_scaling_beta": 0.1}),
		"positive attention_factor": yarnWith(object{"attention_factor": 0}),
		"attn_factor":               yarnWith(object{"attn_factor": -1}),
		"rope_dim 32":               {"rope_parameters": object{"rope_dim": 32}},
		"use_fope":                  {"rope_parameters": object{"use_fope": true}},
		"full_attention":            {"rope_parameters": object{"full_attention": object{"rope_theta": 5e5}}},

		`rotation "hadamard"`:   quantisedBy("gptq", object{"rotation": "hadamard"}),
		`rotation "random"`:     quantisedBy("awq", object{"rotation": "random"}),
		"adapter":               quantisedBy("gptq", object{"adapter": object{"name": "lora", "rank": 32}}),
		"dynamic":               quantisedBy("awq", object{"dynamic": object{"+:.*mlp.*": object{"bits": 8}}}),
		"bits 8":                quantisedBy("gptq", object{"wbits": 8}),
		"but checkpoint_format": quantisedBy("gptq", object{"format": "gptq_v2", "checkpoint_format": "gptq"}),
		`quant_method "qqq"`:    {"quantization_config": object{"method": "qqq"}},
		`quant_algo "NVFP4"`:    {"quantization_config": object{"quant_algo": "NVFP4"}},
		"load_in_4bit":          {"quantization_config": object{"load_in_4bit": true}},

		"not symmetric":            compressed(object{"kv_cache_scheme": asymmetric}, nil, nil),
		"weights that are dynamic": compressed(nil, nil, object{"dynamic": true}),
	} {
		_, err := ReadConfig(configFolder(t, changes))
		wantError(t, err, "config.json", want)
	}
}

func TestQuantisersOwnFilesAreNotOverlooked(t *testing.T) {
	dir := configFolder(t, quantisedBy("gptq", object{}))
	modeltest.WriteJSON(t, dir, "quantize_config.json", object{"bits": 4, "rotation": "hadamard"})
	_, err := ReadConfig(dir)
	wantError(t, err, "quantize_config.json", "rotation")

	dir = configFolder(t, nil)
	modeltest.WriteJSON(t, dir, "hf_quant_config.json", object{"quantization": object{"quant_algo": "W4A8_AWQ"}})
	_, err = ReadConfig(dir)
	wantError(t, err, "hf_quant_config.json", `quant_algo "W4A8_AWQ"`)
}
