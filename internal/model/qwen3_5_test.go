package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

func TestStatesDoNotDriftFromTransformers(t *testing.T) {
	for name, count := range map[string]int{"qwen3_5": 1, "qwen3-next": 509} {
		want := readExpected[expected](t, testdata+"expected/"+name+"-long.json")
		dir, length := modeltest.Write(t, name, modeltest.Options{Context: 8192}), len(want.Cases[0].Tokens)
		check := openRig(t, dir, rigOptions{rows: count, tokens: length}).compare(want.Kind, want.Cases[0])
		check.stepTo(length, count, check.prefilled(0))
		check.report(fmt.Sprintf("%s over %d tokens, %d a pass", name, length, count))
	}
}

func TestSettingsOfQwen35AreRefusedByName(t *testing.T) {
	const linear, full = "linear_attention", "full_attention"
	for want, changes := range map[string]object{
		"layer_types has 2 entries":          {"layer_types": []string{linear, full}},
		`"sliding_attention" in layer_types`: {"layer_types": []string{linear, full, "sliding_attention"}},
		"no layer of full_attention":         {"full_attention_interval": 4},
		"full_attention_interval is 0":       {"full_attention_interval": 0},
		"linear_num_key_heads is 0":          {"linear_num_key_heads": 0},
		"5 value heads over 2 key heads":     {"linear_num_value_heads": 5},
		"18 value heads over 2 key heads":    {"linear_num_value_heads": 18},
		"linear_value_head_dim":              {"linear_value_head_dim": 64},
		"recurrent heads of size 48":         {"linear_key_head_dim": 48, "linear_value_head_dim": 48},
		"a convolution over 5 tokens":        {"linear_conv_kernel_dim": 5},
		"partial_rotary_factor is 1.5":       {"partial_rotary_factor": 1.5},
		"partial_rotary_factor is -1":        {"partial_rotary_factor": -1},
		"other than proportional":            {"rope_parameters": object{"rope_type": "proportional"}},
		"attn_output_gate false":             {"attn_output_gate": false},
		`output_gate_type "sigmoid"`:         {"output_gate_type": "sigmoid"},
		"attention_bias":                     {"attention_bias": true},
		"norm_topk_prob false":               {"norm_topk_prob": false},
		"mlp_only_layers":                    {"mlp_only_layers": []int{1}},
		"shared_expert_intermediate_size":    {"shared_expert_intermediate_size": 0},
	} {
		_, err := ReadConfig(variant(t, "qwen3_5-moe", changes))
		wantError(t, err, "config.json", want)
	}
}

func TestRanksMustDivideStatesAndSharedExperts(t *testing.T) {
	for want, changes := range map[string]object{
		"the 1 key heads of the model's recurrent layers": {"linear_num_key_heads": 1},
		"the shared expert's width of 96":                 {"shared_expert_intermediate_size": 96},
	} {
		_, err := must(ReadConfig(variant(t, "qwen3_5-moe", changes)))(t).Share(0, 2)
		wantError(t, err, want)
	}
}

func TestOnlyAnMTPLayerThatIsKnownCanDraft(t *testing.T) {
	for want, dir := range map[string]string{
		`model_type "qwen3" has no MTP`: variant(t, "qwen3", nil),
		"mtp_num_hidden_layers is 0":    variant(t, "qwen3_5", object{"mtp_num_hidden_layers": 0}),
		"mtp_num_hidden_layers is 2":    variant(t, "qwen3_5", object{"mtp_num_hidden_layers": 2}),
		"mtp_use_dedicated_embeddings":  variant(t, "qwen3_5", object{"mtp_use_dedicated_embeddings": true}),
	} {
		_, err := must(ReadConfig(dir))(t).MTP()
		wantError(t, err, want)
	}
}

func TestAnMTPLayerTakesWhatThePlanSays(t *testing.T) {
	const rows, sequences = 21, 5
	opened := reservedDevice(t)
	for _, name := range []string{"qwen3_5", "qwen3_5-fp8-blocks", "qwen3_5-moe", "qwen3_5-moe-gptq"} {
		dir := modeltest.Write(t, name, modeltest.Options{})
		c := must(must(ReadConfig(dir))(t).MTP())(t)
		for i, source := range []Source{Checkpoint(dir), Dummy(1), Checkpoint(dir), Dummy(1)} {
			c.Quantize = Quantize{Layers: i >= 2, Head: i >= 2}
			dev := &countingDevice{Device: opened}
			must(LoadMTP(t.Context(), dev, c, source, Options{MaxRows: rows}, sequences))(t)
			if plan := c.Footprint(dev, rows, sequences); dev.bytes != plan.Weights+plan.Activations {
				t.Errorf("%s: took %d bytes, and the plan is %+v", name, dev.bytes, plan)
			}
		}
	}
}

// These are the rules of Qwen's own 4-bit checkpoints.
func TestGPTQModelsMayExcludeModules(t *testing.T) {
	none := object{}
	rules := object{"lm_head": none, "-:.*attn.*": none, "-:.*shared_expert.*": none, "-:.*mtp.*": none}
	settings := object{"quant_method": "gptq", "bits": 4, "group_size": 32, "dynamic": rules}
	var packed []string
	for _, m := range must(ReadConfig(variant(t, "qwen3_5-moe", object{"quantization_config": settings})))(t).
		inventory().matrices {
		if m.shape().Int4() {
			packed = append(packed, m.parts[0].module)
		}
	}
	routed := func(module string) bool { return strings.Contains(module, ".mlp.experts.") }
	if len(packed) != 2*modeltest.Layers || len(slices.DeleteFunc(slices.Clone(packed), routed)) > 0 {
		t.Errorf("%q are packed, want only the experts", packed)
	}
}

func TestTheModelCardsYaRNStretchesTheContext(t *testing.T) {
	const text = `{"text_config": {"rope_parameters": {"mrope_interleaved": true, "mrope_section": [11, 11, 10],
		"rope_type": "yarn", "rope_theta": 10000000, "partial_rotary_factor": 0.25, "factor": 4.0,
		"original_max_position_embeddings": 262144}}}`
	c := must(Overrides{Config: []byte(text)}.ReadConfig(changed(t, "qwen3_5", nil, nil)))(t)
	if c.Context != 4*262144 || c.Rotated != c.HeadSize/4 || c.Rope.Scaling != "yarn" || c.Rope.Theta != 1e7 {
		t.Errorf("%+v", c)
	}
}

// Parts are picked from their modules before they are rounded. A wrong pick gives a distance as large as the logits.
func TestQwen35CanBeRoundedToFP8WhileLoading(t *testing.T) {
	for _, name := range []string{"qwen3_5", "qwen3-next"} {
		dir, text := modeltest.Write(t, name, modeltest.Options{}), sampleText(40)
		c := must(ReadConfig(dir))(t)
		want := slices.Concat(openRig(t, dir, rigOptions{rows: len(text)}).allLogits(device.F16, text)...)
		c.Quantize = Quantize{Layers: true, FP8: true}
		r := newRig(t, modeltest.OpenDevice(t), c, Checkpoint(dir), rigOptions{rows: len(text)})
		got := slices.Concat(r.allLogits(device.F16, text)...)
		off := distance(got, want) / distance(want, make([]float32, len(want)))
		if t.Logf("%s: %.3f", name, off); !(off > 0 && off < 0.25) {
			t.Errorf("%s moves by %g of its logits' size", name, off)
		}
	}
}

func TestAnFP8CheckpointMayLeaveItsMTPLayerDenseWithoutSayingSo(t *testing.T) {
	const name = "qwen3_5-fp8-blocks"
	said := readExpected[object](t, "modeltest/configs/"+name+".json")["quantization_config"].(object)
	done := maps.Clone(said)
	done["modules_to_not_convert"] = []string{"in_proj_a", "in_proj_b", "mtp."}
	dir := modeltest.Write(t, name, modeltest.Options{
		Shape: object{"quantization_config": done}, Config: object{"quantization_config": said},
	})
	c := must(must(ReadConfig(dir))(t).MTP())(t)
	p := must(LoadMTP(t.Context(), reservedDevice(t), c, Checkpoint(dir), Options{MaxRows: 1}, 1))(t)
	if shape := p.keys.Shape(); shape.Quantised() {
		t.Errorf("its keys are %+v", shape)
	}
}
