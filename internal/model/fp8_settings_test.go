package model

import (
	"maps"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// compressedFP8 is the W8A8 of compressed-tensors, with changes to its one scheme and to its weights.
func compressedFP8(scheme, weights object) object {
	ownWeights := object{"num_bits": 8, "type": "float", "strategy": "channel", "group_size": nil}
	ownScheme := object{"input_activations": object{"num_bits": 8, "type": "float", "dynamic": true}}
	maps.Copy(ownWeights, weights)
	maps.Copy(ownScheme, scheme)
	return compressed(object{"format": "float-quantized"}, ownScheme, ownWeights)
}

func TestReadConfigKnowsWhichModulesAreFP8(t *testing.T) {
	const last = "model.layers.1."
	for _, c := range []struct {
		changes object
		// groups are those of the head and of the last layer's four matrices.
		groups      [5]int
		activations bool
	}{
		{quantisedBy("fp8", object{}), [5]int{0, 256, 256, 256, 384}, true},
		{quantisedBy("fp8", object{"weight_block_size": []int{128, 128}}), [5]int{0, 128, 128, 128, 128}, true},
		{
			quantisedBy("fp8", object{"ignored_layers": []string{last + "self_attn", "mlp.gate", "model.layers.10"}}),
			[5]int{0, 0, 0, 256, 384}, true,
		},
		{
			quantisedBy("fp8", object{"modules_to_not_convert": []string{"down_proj", "model.*.o_proj"}}),
			[5]int{0, 256, 0, 256, 0}, true,
		},
		{compressedFP8(nil, nil), [5]int{256, 256, 256, 256, 384}, true},
		{
			compressedFP8(object{"input_activations": nil, "format": "naive-quantized"},
				object{"strategy": "group", "group_size": 128}),
			[5]int{128, 128, 128, 128, 128}, false,
		},
		{compressedFP8(object{"targets": []string{"re:.*mlp"}}, nil), [5]int{0, 0, 0, 256, 384}, true},
		{
			object{"quantization_config": object{"quant_algo": "FP8", "ignore": []string{last + "mlp*"}}},
			[5]int{0, 256, 256, 0, 0}, true,
		},
		{quantisedBy("modelopt", object{"quant_algo": "FP8_PB_WO"}), [5]int{0, 128, 128, 128, 128}, false},
	} {
		c.changes["vocab_size"] = 96
		config := must(ReadConfig(configFolder(t, c.changes)))(t)
		layer := config.LayerShapes()
		var got [5]int
		for i, shape := range []device.MatrixShape{
			config.inventory().matrices[1].shape(), layer.QKV, layer.Output, layer.GateUp, layer.Down,
		} {
			if got[i] = shape.Group; shape.Int4() {
				t.Errorf("%v gives %+v", c.changes, shape)
			}
		}
		if got != c.groups || config.FP8.Activations != c.activations {
			t.Errorf("%v gives the groups %v and %+v", c.changes, got, config.FP8)
		}
	}
}

func TestOtherKindsOfFP8AreRefusedByName(t *testing.T) {
	fp8 := func(field string, value any) object { return quantisedBy("fp8", object{field: value}) }
	modelOpt := func(field string, value any) object {
		return quantisedBy("modelopt", object{"quant_algo": "FP8_PB_WO", field: value})
	}
	narrow := fp8("weight_block_size", []int{128, 128})
	narrow["intermediate_size"] = 320
	for want, changes := range map[string]object{
		`activation_scheme "none"`:     fp8("activation_scheme", "none"),
		`fmt "e5m2"`:                   fp8("fmt", "e5m2"),
		`scale_fmt "int8"`:             fp8("scale_fmt", "int8"),
		`kv_cache_scheme "dynamic"`:    fp8("kv_cache_scheme", "dynamic"),
		"modules_to_convert":           fp8("modules_to_convert", []string{"embed_tokens"}),
		`the expression "("`:           fp8("ignored_layers", []string{"("}),
		"blocks of [128 64]":           fp8("weight_block_size", []int{128, 64}),
		"blocks of [0 128]":            fp8("weight_block_size", []int{0, 128}),
		"blocks of [128]":              fp8("weight_block_size", []int{128}),
		"k_proj is f32":                fp8("ignored_layers", []string{"k_proj"}),
		`beside quant_method "fp8"`:    fp8("quant_algo", "NVFP4"),
		"do not divide 320 inputs":     narrow,
		`quant_algo "MIXED_PRECISION"`: modelOpt("quant_algo", "MIXED_PRECISION"),
		`quant_algo ""`:                modelOpt("quant_algo", nil),
		"blocks of [64 64]":            modelOpt("group_size", 64),
		`kv_cache_quant_algo "NVFP4"`:  modelOpt("kv_cache_quant_algo", "NVFP4"),
		"kv_cache_scheme other than":   modelOpt("kv_cache_scheme", object{"num_bits": 4, "type": "float"}),

		`"pack-quantized" with FP8`: compressedFP8(object{"format": "pack-quantized"}, nil),
		"input_activations other":   compressedFP8(object{"input_activations": object{"num_bits": 8}}, nil),
		"output_activations":        compressedFP8(object{"output_activations": object{"num_bits": 8}}, nil),
		"not symmetric":             compressedFP8(nil, object{"symmetric": false}),
		`strategy "token"`:          compressedFP8(nil, object{"strategy": "token"}),
		"group_size gives":          compressedFP8(nil, object{"strategy": "group", "group_size": 32}),
		"block_structure gives":     compressedFP8(nil, object{"strategy": "block"}),
	} {
		_, err := ReadConfig(configFolder(t, changes))
		wantError(t, err, "config.json", want)
	}
}

func TestModelOptsOwnFile(t *testing.T) {
	read := func(changes, settings object) (Config, error) {
		dir := configFolder(t, changes)
		modeltest.WriteJSON(t, dir, "hf_quant_config.json", object{"quantization": settings})
		return ReadConfig(dir)
	}
	settings := object{"quant_algo": "FP8", "kv_cache_quant_algo": "FP8", "exclude_modules": []string{"*.down_proj"}}
	for _, changes := range []object{nil, quantisedBy("modelopt", object{"quant_algo": "FP8"})} {
		if got := must(read(changes, settings))(t).LayerShapes(); got.QKV.Type != device.FP8 || got.Down.Quantised() {
			t.Errorf("beside %v the shapes are %+v", changes, got)
		}
	}
	if c := must(read(nil, object{"kv_cache_quant_algo": "FP8"}))(t); c.Quantised() {
		t.Error("scales for the cache made the weights quantised")
	}
	for _, changes := range []object{quantisedBy("awq", object{}), compressedFP8(nil, nil)} {
		_, err := read(changes, settings)
		wantError(t, err, "hf_quant_config.json and config.json describe different weights")
	}
}
