package model

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

type object = map[string]any

// configFolder writes a small config.json with the given fields changed.
func configFolder(t *testing.T, changes object) string {
	t.Helper()
	fields := object{
		"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 256, "intermediate_size": 384,
		"num_attention_heads": 4, "vocab_size": 100,
	}
	maps.Copy(fields, changes)
	dir := t.TempDir()
	modeltest.WriteJSON(t, dir, "config.json", fields)
	return dir
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func TestReadConfigOfThe70B(t *testing.T) {
	got := must(ReadConfig(testdata + "shapes/llama-3.3-70b-awq"))(t)
	want := Config{
		Family: "llama", Layers: 80, Hidden: 8192, Intermediate: 28672, QueryHeads: 64, KVHeads: 8, HeadSize: 128,
		Vocabulary: 128256, Context: 131072, NormEpsilon: 1e-5,
		Rope: Rope{Theta: 500000, Scaling: "llama3", Factor: 8, LowTurns: 1, HighTurns: 4, OriginalContext: 8192},
		Type: device.F16, Int4: &Int4{Group: 128}, EndIDs: []int32{128001, 128008, 128009},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestReadConfigFillsDefaults(t *testing.T) {
	nulls := object{"head_dim": nil, "rope_scaling": nil, "eos_token_id": nil, "quantization_config": nil}
	got := must(ReadConfig(configFolder(t, nulls)))(t)
	want := Config{
		Family: "llama", Layers: 2, Hidden: 256, Intermediate: 384, QueryHeads: 4, KVHeads: 4, HeadSize: 64,
		Vocabulary: 100, Context: 2048, NormEpsilon: 1e-6, Rope: Rope{Theta: 10000}, Type: device.F32,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestReadConfigTakesOldAndNewSpellings(t *testing.T) {
	old := configFolder(t, object{
		"torch_dtype": "bfloat16", "rope_theta": 5e5,
		"rope_scaling": object{"type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4},
	})
	modeltest.WriteJSON(t, old, "quant_config.json", object{"w_bit": 4, "q_group_size": 64, "version": "GEMM"})
	current := configFolder(t, object{
		"dtype": "bfloat16", "quantization_config": object{"quant_method": "awq", "bits": 4, "group_size": 64},
		"rope_parameters": object{
			"rope_type": "llama3", "rope_theta": 5e5, "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
		},
	})
	for _, dir := range []string{old, current} {
		c := must(ReadConfig(dir))(t)
		rope := Rope{Theta: 5e5, Scaling: "llama3", Factor: 8, LowTurns: 1, HighTurns: 4, OriginalContext: 2048}
		if c.Type != device.BF16 || c.Rope != rope || !reflect.DeepEqual(c.Int4, &Int4{Group: 64}) {
			t.Errorf("got type %v, rope %+v and int4 %+v", c.Type, c.Rope, c.Int4)
		}
	}
}

func TestReadConfigJoinsGenerationConfig(t *testing.T) {
	dir := configFolder(t, object{"eos_token_id": 7})
	modeltest.WriteJSON(t, dir, "generation_config.json",
		object{"eos_token_id": []int{9, 7, 0, 100, -1}, "temperature": 0.6, "top_k": 0, "top_p": nil})
	c := must(ReadConfig(dir))(t)
	if want := []int32{0, 7, 9}; !reflect.DeepEqual(c.EndIDs, want) {
		t.Errorf("end ids %v, want %v", c.EndIDs, want)
	}
	if want := (Sampling{Temperature: new(0.6), TopK: new(0)}); !reflect.DeepEqual(c.Sampling, want) {
		t.Errorf("sampling defaults %+v, want temperature 0.6 and top-k 0 only", c.Sampling)
	}
}

// compressed is the W4A16 of compressed-tensors, with changes to its settings, their one scheme, and its weights.
func compressed(settings, scheme, weights object) object {
	with := func(fields, changes object) object {
		maps.Copy(fields, changes)
		return fields
	}
	weights = with(object{"num_bits": 4, "type": "int", "strategy": "group", "group_size": 128}, weights)
	scheme = with(object{"targets": []string{"Linear"}, "weights": weights}, scheme)
	return object{"quantization_config": with(object{
		"quant_method": "compressed-tensors", "format": "pack-quantized", "config_groups": object{"group_0": scheme},
	}, settings)}
}

func TestReadConfigKnowsWhichModulesArePacked(t *testing.T) {
	gptq := func(fields object) object {
		fields["quant_method"] = "gptq"
		return object{"quantization_config": fields}
	}
	// The groups of the head and of a layer's four matrices, negative where they are reordered.
	for want, changes := range map[[5]int]object{
		{0, -128, -128, -128, -128}: gptq(object{"desc_act": true}),
		{64, 64, 64, 64, 64}: gptq(object{
			"desc_act": true, "static_groups": true, "group_size": 64, "lm_head": true,
		}),
		{0, 256, 256, 256, 384}:   gptq(object{"desc_act": true, "group_size": -1}),
		{0, 0, 128, 0, 128}:       gptq(object{"modules_in_block_to_quantize": [][]string{{"o_proj"}, {"down"}}}),
		{128, 128, 128, 128, 128}: compressed(nil, nil, object{"actorder": "weight"}),
		{256, 256, 256, 256, 384}: compressed(nil, nil, object{"strategy": "channel", "group_size": nil}),
		{0, 128, 128, 0, 0}:       compressed(object{"ignore": []string{"lm_head", "re:.*mlp", "o_proj"}}, nil, nil),
		{0, 0, 0, -128, -128}:     compressed(nil, object{"targets": []string{"re:.*mlp"}}, object{"actorder": true}),
		{0, 0, 0, 0, 0}:           compressed(object{"config_groups": nil}, nil, nil),
	} {
		changes["vocab_size"] = 96
		var got [5]int
		for i, m := range must(ReadConfig(configFolder(t, changes)))(t).inventory().matrices[1:6] {
			if got[i] = m.shape().Group; m.shape().Reordered {
				got[i] = -got[i]
			}
		}
		if got != want {
			t.Errorf("%v gives the groups %v, want %v", changes, got, want)
		}
	}
}

func TestReadConfigFindsAutoGPTQsOwnFile(t *testing.T) {
	dir := configFolder(t, nil)
	modeltest.WriteJSON(t, dir, "quantize_config.json", object{"bits": 4, "group_size": 32, "desc_act": true})
	if got := must(ReadConfig(dir))(t).Int4; !reflect.DeepEqual(got, &Int4{Packing: GPTQ, Group: 32, Reordered: true}) {
		t.Errorf("got %+v", got)
	}
}

func TestContextAndWindow(t *testing.T) {
	yarn := object{"type": "yarn", "factor": 4, "original_max_position_embeddings": 1024}
	for _, c := range []struct {
		changes         object
		context, window int
	}{
		{object{"rope_scaling": object{"type": "linear", "factor": 2.5}}, 5120, 0},
		{object{"rope_scaling": yarn, "max_position_embeddings": 1280}, 4096, 0},
		{object{"rope_scaling": yarn, "max_position_embeddings": 4096}, 4096, 0},
		{object{"model_type": "mistral", "num_key_value_heads": 2}, 131072, 4096},
		{object{"model_type": "mistral", "num_key_value_heads": nil, "sliding_window": nil}, 131072, 0},
		{object{"model_type": "qwen2", "sliding_window": 16}, 32768, 0},
	} {
		if got := must(ReadConfig(configFolder(t, c.changes)))(t); got.Context != c.context || got.Window != c.window {
			t.Errorf("%v gives a context of %d and a window of %d", c.changes, got.Context, got.Window)
		}
	}
}

func TestReadConfigRefusesByName(t *testing.T) {
	awq := func(field string, value any) object {
		return object{"quantization_config": object{"quant_method": "awq", field: value}}
	}
	gptq := func(field string, value any) object {
		return object{"quantization_config": object{"quant_method": "gptq", field: value}}
	}
	opt := func(field string, value any) object { return object{"model_type": "opt", "ffn_dim": 384, field: value} }
	for want, changes := range map[string]object{
		`model_type "gpt2"`:             {"model_type": "gpt2"},
		"architectures":                 {"architectures": []string{"LlamaForSequenceClassification"}},
		`hidden_act "gelu"`:             {"hidden_act": "gelu"},
		"attention_bias":                {"attention_bias": true},
		"mlp_bias":                      {"mlp_bias": true},
		"use_sliding_window":            {"model_type": "qwen2", "use_sliding_window": true},
		"layer_types":                   {"layer_types": []string{"full_attention", "sliding_attention"}},
		"high_freq_factor":              {"rope_scaling": object{"rope_type": "llama3", "factor": 8}},
		"rope_theta":                    {"rope_theta": -1},
		"partial_rotary_factor":         {"partial_rotary_factor": 0.5},
		"rms_norm_eps":                  {"rms_norm_eps": -1},
		`dtype "float8_e4m3fn"`:         {"torch_dtype": "float8_e4m3fn"},
		"heads of size 72":              {"head_dim": 72},
		"num_key_value_heads":           {"num_key_value_heads": 3},
		"num_attention_heads":           {"num_attention_heads": 0},
		"num_hidden_layers":             {"num_hidden_layers": 1 << 40},
		"intermediate_size":             {"intermediate_size": 100},
		"vocab_size":                    {"vocab_size": "many"},
		"eos_token_id":                  {"eos_token_id": "</s>"},
		"bits 8":                        awq("bits", 8),
		`version "marlin"`:              awq("version", "marlin"),
		"llm-awq":                       awq("backend", "llm-awq"),
		"group_size -2":                 awq("group_size", -2),
		"layers.0.mlp.down_proj":        awq("group_size", 256),
		"layers.0.mlp.up_proj":          awq("modules_to_not_convert", []string{"up_proj"}),
		`rope_type "dynamic"`:           {"rope_scaling": object{"type": "dynamic", "factor": 4}},
		"factor of at least 1":          {"rope_parameters": object{"rope_type": "linear"}},
		"beta_slow":                     {"rope_scaling": object{"type": "yarn", "factor": 4, "beta_fast": 0.5}},
		"sliding_window is -1":          {"model_type": "mistral", "sliding_window": -1},
		`quant_method "fbgemm_fp8"`:     awq("quant_method", "fbgemm_fp8"),
		"bits 3":                        gptq("bits", 3),
		`checkpoint_format "marlin"`:    gptq("checkpoint_format", "marlin"),
		"is_marlin_format":              gptq("is_marlin_format", true),
		`pack_dtype "int16"`:            gptq("pack_dtype", "int16"),
		`rule "+:.*down.*" of dynamic`:  gptq("dynamic", object{"+:.*down.*": object{"bits": 8}}),
		`rule "-:(" of dynamic`:         gptq("dynamic", object{"-:(": object{}}),
		`activation_function "gelu"`:    opt("activation_function", "gelu"),
		"enable_bias":                   opt("enable_bias", false),
		"layer_norm_elementwise_affine": opt("layer_norm_elementwise_affine", false),
		"_remove_final_layer_norm":      opt("_remove_final_layer_norm", true),
		"must divide hidden_size":       opt("num_attention_heads", 3),
		"ffn_dim is 0":                  opt("ffn_dim", 0),

		`format "float-quantized"`: compressed(object{"format": "float-quantized"}, nil, nil),
		"sparsity_config":          compressed(object{"sparsity_config": object{"format": "sparse-24"}}, nil, nil),
		"transform_config":         compressed(object{"transform_config": object{"config_groups": object{}}}, nil, nil),
		"scheme of 4-bit":          compressed(object{"kv_cache_scheme": object{"num_bits": 4}}, nil, nil),
		"more than one entry":      compressed(object{"config_groups": object{"a": nil, "b": nil}}, nil, nil),
		`expression "re:(?!a)"`:    compressed(object{"ignore": []string{"re:(?!a)"}}, nil, nil),
		"quantising activations":   compressed(nil, object{"input_activations": object{"num_bits": 8}}, nil),
		"num_bits 8":               compressed(nil, nil, object{"num_bits": 8}),
		`strategy "block"`:         compressed(nil, nil, object{"strategy": "block"}),
	} {
		_, err := ReadConfig(configFolder(t, changes))
		wantError(t, err, "config.json", want)
	}
}

func TestReadConfigNamesABadFile(t *testing.T) {
	_, err := ReadConfig(t.TempDir())
	wantError(t, err, "config.json is missing")
	gguf := t.TempDir()
	modeltest.WriteJSON(t, gguf, "q4.gguf", nil)
	_, err = ReadConfig(gguf)
	wantError(t, err, "q4.gguf is a GGUF file")
	for _, name := range []string{
		"config.json", "generation_config.json", "quant_config.json", "quantize_config.json",
	} {
		path := filepath.Join(configFolder(t, nil), name)
		if err := os.WriteFile(path, []byte(`{"cut`), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := ReadConfig(filepath.Dir(path))
		wantError(t, err, path)
	}
}
