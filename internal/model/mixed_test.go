package model

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// variant returns a folder with a tiny model's config.json after some changes. A nil value removes its key.
func variant(t *testing.T, name string, changes object) string {
	t.Helper()
	config, dir := readExpected[object](t, "modeltest/configs/"+name+".json"), t.TempDir()
	maps.Copy(config, changes)
	maps.DeleteFunc(config, func(_ string, value any) bool { return value == nil })
	modeltest.WriteJSON(t, dir, "config.json", config)
	return dir
}

const slidingType, fullType = "sliding_attention", "full_attention"

func TestSettingsOfMixedModelsAreRefusedByName(t *testing.T) {
	ropes := func(full object) object { return object{"rope_parameters": object{fullType: full}} }
	layers := func(settings object) object { return object{"per_layer_config": settings} }
	for name, cases := range map[string]map[string]object{
		"gemma3": {
			"attn_logit_softcapping 50":     {"attn_logit_softcapping": 50},
			"attention_bias":                {"attention_bias": true},
			`hidden_activation "gelu"`:      {"hidden_activation": "gelu"},
			"use_bidirectional_attention":   {"use_bidirectional_attention": true},
			"query_pre_attn_scalar is 0":    {"query_pre_attn_scalar": 0},
			"final_logit_softcapping is -1": {"final_logit_softcapping": -1},
			"sliding_window_pattern is 0":   {"sliding_window_pattern": 0},
			"sliding_window is 0":           {"sliding_window": json.RawMessage("null")},
			"layer_types has 1 entries":     {"layer_types": []string{fullType}},
			`"chunked_attention"`:           {"layer_types": []string{fullType, "chunked_attention", fullType}},
			"heads of size 384":             {"head_dim": 384},
			"partial_rotary_factor 0.5":     {"partial_rotary_factor": 0.5},
			"has the key rope_theta":        {"rope_parameters": object{"rope_theta": 1e4}},
			"per_layer_config":              layers(object{"1": object{"head_dim": 64}}),
			`quant_method "mxfp4"`:          {"quantization_config": object{"quant_method": "mxfp4"}},
		},
		"gemma4-moe": {
			"hidden_size_per_layer_input 256":   {"hidden_size_per_layer_input": nil},
			"num_kv_shared_layers 1":            {"num_kv_shared_layers": 1},
			`use_bidirectional_attention "all"`: {"use_bidirectional_attention": "all"},
			"heads of size 1024":                {"global_head_dim": 1024},
			"num_experts is 0":                  {"num_experts": nil},
			"top_k_experts is 7":                {"top_k_experts": 7},
			"moe_intermediate_size is 48":       {"moe_intermediate_size": 48},
			"partial_rotary_factor 2":           ropes(object{"rope_type": "proportional", "partial_rotary_factor": 2}),
			`rope_type "longrope"`:              ropes(object{"rope_type": "longrope"}),
			`unknown field "sliding_window"`:    layers(object{"0": object{"sliding_window": 8}}),
			"all full layers the same":          layers(object{"0": object{"head_dim": 128}}),
			`has the key "3"`:                   layers(object{"3": object{}}),
		},
		"gpt-oss": {
			"attention_bias false":     {"attention_bias": false},
			`hidden_act "gelu"`:        {"hidden_act": "gelu"},
			"swiglu_limit is 0":        {"swiglu_limit": 0},
			"num_experts_per_tok is 7": {"num_experts_per_tok": 7},
			fullType:                   ropes(object{"rope_theta": 1e4}),
		},
	} {
		for want, changes := range cases {
			_, err := ReadConfig(variant(t, name, changes))
			wantError(t, err, "config.json", want)
		}
	}
}

func TestSpellingsOfMixedModelsAgree(t *testing.T) {
	byKind := object{
		"rope_theta": nil, "rope_local_base_freq": nil, "rope_scaling": nil, "sliding_window_pattern": nil,
		"layer_types": []string{slidingType, fullType, slidingType},
		"rope_parameters": object{
			fullType:    object{"rope_type": "linear", "factor": 8, "rope_theta": 5e5},
			slidingType: object{"rope_theta": 3e3},
		},
	}
	perLayer := object{
		"global_head_dim": nil, "num_global_key_value_heads": nil, "use_bidirectional_attention": "vision",
		"per_layer_config": object{"02": object{"head_dim": 512, "num_key_value_heads": 1}},
	}
	for name, changes := range map[string]object{"gemma3": byKind, "gemma4": perLayer} {
		const thetas = `{"rope_theta": 7e4, "rope_local_base_freq": 70}`
		for _, override := range []string{"", `{"max_position_embeddings": 77}`, thetas} {
			o := Overrides{Config: []byte(override)}
			got, want := must(o.ReadConfig(variant(t, name, changes)))(t), must(o.ReadConfig(variant(t, name, nil)))(t)
			overridden := got.Rope.Theta == 7e4 && got.Sliding.Rope.Theta == 70
			if !reflect.DeepEqual(got, want) || overridden != (override == thetas) {
				t.Errorf("%s with %s:\ngot  %+v\nwant %+v", name, override, got, want)
			}
		}
	}
}

// The text_config of a multimodal checkpoint may leave out whatever is a default.
func TestGemma3ReliesOnTransformersDefaults(t *testing.T) {
	dir := t.TempDir()
	modeltest.WriteJSON(t, dir, "config.json", object{"model_type": "gemma3", "text_config": object{
		"model_type": "gemma3_text", "hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34,
		"rope_scaling": object{"factor": 8, "rope_type": "linear"}, "sliding_window": 1024,
	}})
	c := must(ReadConfig(dir))(t)
	want := device.CacheShape{
		Layers: 5, QueryHeads: 8, KVHeads: 4, HeadSize: 256, Keys: device.F16, Values: device.F16,
		Sliding: device.SlidingShape{Layers: 29, KVHeads: 4, HeadSize: 256, Window: 1024},
	}
	if c.CacheShape(device.F16) != want || c.Context != 131072 || c.Vocabulary != 262208 || !c.Tied ||
		c.Rope.Theta != 1e6 || c.Sliding.Rope != (Rope{Theta: 1e4}) {
		t.Errorf("got %+v", c)
	}
}

func TestLayersThatAreAlikeNeedNoSecondKind(t *testing.T) {
	for kind, window := range map[string]int{slidingType: 37, fullType: 0} {
		c := must(ReadConfig(variant(t, "gemma3", object{"layer_types": slices.Repeat([]string{kind}, 3)})))(t)
		if c.Mixed() || c.Window != window || (c.Rope.Theta == 3e3) != (window > 0) {
			t.Errorf("%s gives %+v", kind, c)
		}
	}
}

func TestMXFP4ExpertsKeepTheirSize(t *testing.T) {
	c, dev := must(ReadConfig(testdata+"shapes/gpt-oss-120b"))(t), modeltest.OpenDevice(t)
	var bytes int64
	for _, m := range c.inventory().matrices {
		if m.stack != nil {
			bytes += m.bytes(dev)
		}
	}
	least := 4.25
	if dev.Info().OwnMemory {
		least *= 2944.0 / 2880 // a GPU stores inputs by the 128
	}
	if bits := 8 * float64(bytes) / (36 * 128 * 3 * 2880 * 2880); bits < least || bits > least+0.05 {
		t.Errorf("a weight takes %v bits", bits)
	}
}

func TestFilesOfMixedModelsAreChecked(t *testing.T) {
	const experts, scalar = "model.layers.1.mlp.experts.", "model.layers.2.layer_scalar"
	for _, c := range []struct {
		model, want string
		edit        func(tensors)
	}{
		{"gemma4-moe", "layer_scalar is 0", func(all tensors) { clear(all[scalar].Data) }},
		{"gemma4-moe", "lacks tensor " + scalar, func(all tensors) { delete(all, scalar) }},
		{"gpt-oss", "lacks tensor " + experts + "down_proj_scales", func(all tensors) {
			delete(all, experts+"down_proj_scales")
		}},
		{"gpt-oss", "has shape [6 128 2], not [6 128 4]", func(all tensors) {
			all[experts+"gate_up_proj_scales"] = all[experts+"down_proj_scales"]
		}},
	} {
		t.Run(c.want, func(t *testing.T) {
			dir, dev := modeltest.Write(t, c.model, modeltest.Options{Edit: c.edit}), reservedDevice(t)
			config := must(ReadConfig(dir))(t)
			_, err := Load(t.Context(), dev, config, Checkpoint(dir), Options{MaxRows: 1})
			wantError(t, err, c.want)
		})
	}
}

func TestDummyMixedModelsStayFinite(t *testing.T) {
	for _, name := range []string{"gemma3", "gemma4-moe", "gpt-oss", "qwen3_5", "qwen3_5-moe"} {
		t.Run(name, func(t *testing.T) {
			c := must(ReadConfig(variant(t, name, object{"num_hidden_layers": 60})))(t)
			r := newRig(t, modeltest.OpenDevice(t), c, Dummy(1), rigOptions{rows: 8})
			for i, row := range r.allLogits(device.F16, sampleText(8)) {
				if deviation := distance(row, make([]float32, len(row))); !(deviation > 0.05 && deviation < 2) {
					t.Errorf("row %d has logits of deviation %g", i, deviation)
				}
			}
		})
	}
}
