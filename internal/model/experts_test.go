package model

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

func withExperts(changes object) object {
	fields := object{"model_type": "qwen3_moe", "num_experts": 8, "num_experts_per_tok": 2}
	maps.Copy(fields, changes)
	return fields
}

func TestExpertSettingsAreRefusedByName(t *testing.T) {
	for want, changes := range map[string]object{
		"num_local_experts is 0":      {"model_type": "mixtral", "num_local_experts": 0, "num_key_value_heads": 2},
		"num_experts or":              withExperts(object{"num_experts": 1 << 20}),
		"num_experts_per_tok is 9":    withExperts(object{"num_experts_per_tok": 9}),
		"moe_intermediate_size is 48": withExperts(object{"moe_intermediate_size": 48}),
		"decoder_sparse_step is 0":    withExperts(object{"decoder_sparse_step": 0}),
		"use_sliding_window":          withExperts(object{"use_sliding_window": true}),
		"experts.0.down_proj: int4 groups of 512": withExperts(object{
			"hidden_size": 512, "quantization_config": object{"quant_method": "awq", "group_size": 512},
		}),
		"logits_scaling is 0":      {"model_type": "granite", "logits_scaling": 0},
		"residual_multiplier is 0": {"model_type": "granitemoe", "residual_multiplier": 0},
		"granitemoe, ":             {"model_type": "qwen2_moe"},
	} {
		_, err := ReadConfig(configFolder(t, changes))
		wantError(t, err, "config.json", want)
	}
}

func TestSomeLayersStayDense(t *testing.T) {
	changes := withExperts(object{"num_hidden_layers": 6, "decoder_sparse_step": 2, "mlp_only_layers": []int{3}})
	if got := must(ReadConfig(configFolder(t, changes)))(t).Experts.denseLayers; !slices.Equal(got, []int{0, 2, 3, 4}) {
		t.Errorf("the layers %v are dense, want all but 1 and 5", got)
	}
}

// Its makers count 30.5 billion parameters.
func TestTheSizeOfQwen3MoE(t *testing.T) {
	dev, whole := modeltest.OpenDevice(t), must(ReadConfig(testdata+"shapes/qwen3-30b-a3b"))(t)
	bytes := float64(whole.WeightBytes(dev))
	if math.Abs(bytes/2/30.5e9-1) > 0.005 {
		t.Errorf("the weights take %g bytes", bytes)
	}
	if share := float64(must(whole.Share(3, 4))(t).WeightBytes(dev)) / bytes; share < 0.25 || share > 0.27 {
		t.Errorf("one of four ranks holds %.3f of them", share)
	}
	_, err := whole.Share(0, 16)
	wantError(t, err, "an expert's width of 768", "[1 2 4 8]")
}

func TestLoadNamesAnExpertThatDoesNotMatch(t *testing.T) {
	const qwen, granite = "model.layers.2.mlp.experts.", "model.layers.2.block_sparse_moe."
	opened := reservedDevice(t)
	for _, c := range []struct {
		model, want string
		opts        modeltest.Options
	}{
		{"qwen3-moe", "lacks tensor " + qwen + "11.up_proj.weight", modeltest.Options{Edit: func(all tensors) {
			delete(all, qwen+"11.up_proj.weight")
		}}},
		{"qwen3-moe", qwen + "7.down_proj is f32", modeltest.Options{Edit: func(all tensors) {
			all[qwen+"7.down_proj.weight"] = widened(all[qwen+"7.down_proj.weight"], device.BF16)
		}}},
		{"qwen3-moe", "unexpected tensor " + qwen + "12", modeltest.Options{Edit: func(all tensors) {
			all[qwen+"12.up_proj.weight"] = all[qwen+"0.up_proj.weight"]
		}}},
		{"granite-moe", "input_linear.weight has shape [5 128 128], not [5 64 128]", modeltest.Options{
			Config: object{"intermediate_size": 32},
		}},
		{"granite-moe", "--quantization fp8", modeltest.Options{Edit: func(all tensors) {
			wide := all[granite+"input_linear.weight"]
			wide.Type, wide.Data = fp8Element, wide.Data[:len(wide.Data)/2]
			all[granite+"input_linear.weight"] = wide
		}}},
	} {
		dir, dev := modeltest.Write(t, c.model, c.opts), &countingDevice{Device: opened}
		_, err := Load(t.Context(), dev, must(ReadConfig(dir))(t), Checkpoint(dir), Options{MaxRows: 1})
		if wantError(t, err, dir, c.want); dev.bytes != 0 {
			t.Errorf("%q was found only after %d bytes were loaded", c.want, dev.bytes)
		}
	}
}

func TestAnExpertMayBeInOrderAmongReorderedOnes(t *testing.T) {
	dir := modeltest.Write(t, "qwen3-moe-gptq-ordered", modeltest.Options{Layers: 1, Edit: func(all tensors) {
		for _, module := range []string{"gate_proj", "up_proj"} {
			groups := all["model.layers.0.mlp.experts.5."+module+".g_idx"].Data
			for input := range len(groups) / 4 {
				groups[4*input] = byte(input / 32)
			}
		}
	}})
	if logits := openRig(t, dir, rigOptions{rows: 1}).allLogits(device.F16, sampleText(1)); !finite(logits[0]) {
		t.Error("the logits are not finite")
	}
}

func TestRoutersAreNeverRounded(t *testing.T) {
	c := must(ReadConfig(modeltest.Write(t, "granite-moe", modeltest.Options{Layers: 1})))(t)
	for _, c.Quantize = range []Quantize{{Layers: true}, {Layers: true, FP8: true}} {
		c.FP8Inputs = true
		rounded := map[bool][]bool{}
		for _, m := range c.inventory().matrices[1:] {
			isRouter := strings.Contains(m.parts[0].module, "router")
			rounded[isRouter] = append(rounded[isRouter], m.shape().Quantised() || m.shape().FP8Inputs)
		}
		want := map[bool][]bool{true: {false}, false: {true, true, true, true}}
		if !reflect.DeepEqual(rounded, want) {
			t.Errorf("%+v rounds %v", c.Quantize, rounded)
		}
	}
}

// Speed depends on how many experts a step reads. Independent choices wake the most, which is never flattering.
func TestDummyRoutingIsSpread(t *testing.T) {
	const experts, active, rows, context = 64, 4, 8, 96
	independent := experts * (1 - math.Pow(1-float64(active)/experts, rows))
	for _, name := range []string{"qwen3-moe", "granite-moe", "gemma4-moe", "gpt-oss"} {
		t.Run(name, func(t *testing.T) {
			c := must(ReadConfig(variant(t, name, object{"num_hidden_layers": 48})))(t)
			c.Experts.Count, c.Experts.Active = experts, active
			dev := &modeltest.RouteCensus{Device: modeltest.OpenDevice(t)}
			r := newRig(t, dev, c, Dummy(1), rigOptions{rows: context, tokens: context + rows})
			r.bind(device.F16)

			// The rows are the model's own greedy tokens, as those of an accepted draft are.
			s := &textReader{text: sampleText(context)}
			for count := context; len(s.text) < context+rows; count = 1 {
				r.advance(count, s)
				logits := r.logits(int32(count - 1))[0]
				s.text = append(s.text, int32(slices.Index(logits, slices.Max(logits))))
			}
			s.length, dev.Woken = context, nil
			r.advance(rows, s)
			for layers := range slices.Chunk(dev.Woken, 16) {
				var mean float64
				for _, woken := range layers {
					mean += float64(woken) / float64(len(layers))
				}
				if report := fmt.Sprintf("%.1f of %.1f experts", mean, independent); mean < 0.85*independent {
					t.Errorf("%d rows wake only %s", rows, report)
				} else {
					t.Log(report)
				}
			}
		})
	}
}

func finite(logits []float32) bool { return distance(logits, logits) == 0 }
