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
		Rope: Rope{Theta: 500000, Factor: 8, LowTurns: 1, HighTurns: 4, OriginalContext: 8192},
		Type: device.F16, AWQ: &AWQ{Group: 128}, EndIDs: []int32{128001, 128008, 128009},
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
		rope := Rope{Theta: 5e5, Factor: 8, LowTurns: 1, HighTurns: 4, OriginalContext: 2048}
		if c.Type != device.BF16 || c.Rope != rope || !reflect.DeepEqual(c.AWQ, &AWQ{Group: 64}) {
			t.Errorf("got type %v, rope %+v and AWQ %+v", c.Type, c.Rope, c.AWQ)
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

func TestReadConfigRefusesByName(t *testing.T) {
	awq := func(field string, value any) object {
		return object{"quantization_config": object{"quant_method": "awq", field: value}}
	}
	for want, changes := range map[string]object{
		`model_type "gpt2"`:      {"model_type": "gpt2"},
		"architectures":          {"architectures": []string{"LlamaForSequenceClassification"}},
		`hidden_act "gelu"`:      {"hidden_act": "gelu"},
		"attention_bias":         {"attention_bias": true},
		"mlp_bias":               {"mlp_bias": true},
		"use_sliding_window":     {"model_type": "qwen2", "use_sliding_window": true},
		"layer_types":            {"layer_types": []string{"full_attention", "sliding_attention"}},
		`rope_type "yarn"`:       {"rope_scaling": object{"type": "yarn", "factor": 4}},
		`rope_type "linear"`:     {"rope_parameters": object{"rope_type": "linear", "factor": 4}},
		"high_freq_factor":       {"rope_scaling": object{"rope_type": "llama3", "factor": 8}},
		"rope_theta":             {"rope_theta": -1},
		"partial_rotary_factor":  {"partial_rotary_factor": 0.5},
		"rms_norm_eps":           {"rms_norm_eps": -1},
		`dtype "float8_e4m3fn"`:  {"torch_dtype": "float8_e4m3fn"},
		"heads of size 72":       {"head_dim": 72},
		"num_key_value_heads":    {"num_key_value_heads": 3},
		"num_attention_heads":    {"num_attention_heads": 0},
		"num_hidden_layers":      {"num_hidden_layers": 1 << 40},
		"intermediate_size":      {"intermediate_size": 100},
		"vocab_size":             {"vocab_size": "many"},
		"eos_token_id":           {"eos_token_id": "</s>"},
		`quant_method "gptq"`:    awq("quant_method", "gptq"),
		"bits 8":                 awq("bits", 8),
		`version "gemv"`:         awq("version", "gemv"),
		"llm-awq":                awq("backend", "llm-awq"),
		"zero_point":             awq("zero_point", false),
		"group_size -2":          awq("group_size", -2),
		"layers.0.mlp.down_proj": awq("group_size", 256),
		"layers.0.mlp.up_proj":   awq("modules_to_not_convert", []string{"up_proj"}),
	} {
		_, err := ReadConfig(configFolder(t, changes))
		wantError(t, err, "config.json", want)
	}
}

func TestReadConfigNamesABadFile(t *testing.T) {
	_, err := ReadConfig(t.TempDir())
	wantError(t, err, "config.json is missing")
	for _, name := range []string{"config.json", "generation_config.json", "quant_config.json"} {
		path := filepath.Join(configFolder(t, nil), name)
		if err := os.WriteFile(path, []byte(`{"cut`), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := ReadConfig(filepath.Dir(path))
		wantError(t, err, path)
	}
}
