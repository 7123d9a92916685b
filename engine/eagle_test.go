package engine

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"hunch/internal/model/modeltest"
)

type (
	tensors = map[string]modeltest.Tensor
	object  = map[string]any
)

func tinyEagle(t testing.TB) string {
	return modeltest.WriteHead(t, "speculators", modeltest.Options{})
}

// withEveryOption has requests whose drafts are often right, under each setting that changes a row of logits.
func withEveryOption() []Request {
	requests := append(mixed(4, 20), fewTokens(mixed(8, 30))...)
	requests[0], requests[1] = held(requests[0], chant), held(requests[1], record)
	requests[2].AllowedTokens = []int32{43, 47} // which a reduced vocabulary lacks
	requests[4].FrequencyPenalty, requests[5].RepetitionPenalty = 0.3, new(0.7)
	requests[6].LogitBias = map[int32]float64{40: -100}
	requests[7].Logprobs, requests[8].PromptLogprobs = new(2), new(1)
	requests[9].StopTokens, requests[9].MinTokens = []int32{41}, 12
	return requests
}

func TestAnEagleKeepsTheOutput(t *testing.T) {
	for _, c := range []struct{ target, head, cache, policy, quantization string }{
		{"llama", "original", "auto", "adaptive", ""},
		{"llama", "speculators", "fp8", "fixed", "int4"},
		{"llama-tied", "original-narrow", "fp8_values", "fixed", "int4"},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			shape := modeltest.Options{Shape: map[string]any{
				"hidden_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1,
			}}
			o := Options{Model: modeltest.Write(t, c.target, shape), KVCacheDType: c.cache}
			requests := withEveryOption()
			want := generate(t, mustOpen(t, o), undrafted(requests)...)
			drafting := o.drafting(modeltest.WriteHead(t, c.head, modeltest.Options{}), 5)
			s := &drafting.Speculation
			s.Policy, s.Quantization, s.NoLookup = c.policy, c.quantization, true
			e := mustOpen(t, drafting, priced(cheapDraft))
			newJudge(t, o).requireEqual(t, requests, generate(t, e, requests...), want)
			if s := e.Stats().Speculation; min(s.AcceptedTokens, s.RejectedDrafts) == 0 || s.CatchUpTokens > 0 {
				t.Errorf("want drafts that are accepted and not, and no catching up: %+v", s)
			}
		})
	}
}

// The head gives the ids 43 and 47 no probability, so those come only from rejections.
func TestAReducedVocabularyKeepsTheDistribution(t *testing.T) {
	o := Options{Model: modeltest.Write(t, "llama", modeltest.Options{}), MaxNumSeqs: 64}
	s := newSampling(t, o, Request{AllowedTokens: []int32{40, 41, 42, 43, 44, 45, 46, 47}}, 2, manyOutputs/2)
	s.require(t, mustOpen(t, o.drafting(tinyEagle(t), 2)), false, generate)
}

func TestAnEagleMayDepartFromItsLayout(t *testing.T) {
	m := readJSON[makers](t, "../testdata/drafters.json")
	o := Options{Model: modeltest.Write(t, "llama", modeltest.Options{Layers: modeltest.TappedLayers})}
	for name, c := range map[string]struct {
		head string
		opts modeltest.Options
	}{
		"the other name of the layer": {"original", modeltest.Options{Edit: func(all tensors) {
			for _, name := range slices.Collect(maps.Keys(all)) {
				tensor := all[name]
				delete(all, name)
				all[strings.Replace(name, "midlayer", "layers.0", 1)] = tensor
			}
		}}},
		"taps named by the layers before them": {"original-narrow", modeltest.Options{Config: object{
			"eagle_config": object{"eagle_aux_hidden_state_layer_ids": []int{1, 3, 4}, "use_aux_hidden_state": true},
		}}},
		"no norm_before_residual": {"speculators", modeltest.Options{Config: object{"norm_before_residual": nil}}},
	} {
		t.Run(name, func(t *testing.T) {
			spy := m.eavesdrop(2)
			e := mustOpen(t, o.drafting(modeltest.WriteHead(t, c.head, c.opts), makersDrafts), spy.wrap)
			m.compare(t, c.head, spy, generate(t, e, m.requests(2)...))
		})
	}
}

func TestAHeadThatDoesNotFitIsRefused(t *testing.T) {
	without := func(name string) modeltest.Options {
		return modeltest.Options{Edit: func(all tensors) { delete(all, name) }}
	}
	with := func(field string, value any) modeltest.Options {
		return modeltest.Options{Config: object{field: value}}
	}
	offset := func(first uint64) modeltest.Options {
		return modeltest.Options{Edit: func(all tensors) { binary.LittleEndian.PutUint64(all["d2t"].Data, first) }}
	}
	const taps = "eagle_aux_hidden_state_layer_ids"
	o := tiny(t)
	for _, c := range []struct {
		opts modeltest.Options
		want string
	}{
		{with("target_hidden_size", 256), "hidden_size of 256, and that of --model is 128"},
		{with("vocab_size", 384), "vocab_size of 384, and that of --model is 320"},
		{with(taps, []int{1, 2, 40}), "layers [1 2 40], which are not distinct ones of the 3 of --model"},
		{with(taps, []int{2, 1, -1}), "layers [-1 1 2], which"},
		{with(taps, []int{1, 1, 2}), "layers [1 1 2], which"},
		{with(taps, []int{1, 2}), "fc.weight has shape [64 384], not [64 256]"},
		{with("draft_vocab_size", 321), "draft_vocab_size is 321: it must be from 1 to 320"},
		{with("draft_vocab_size", 200), "d2t has shape [240], not [200]"},
		{with("num_hidden_layers", 2), "num_hidden_layers is 2"},
		{with("model_type", "opt"), `model_type "opt" is not supported`},
		{with("norm_before_fc", true), "norm_before_fc true is not supported"},
		{with("eagle_config", object{"use_aux_hidden_state": false}), "use_aux_hidden_state false is not supported"},
		{with("speculators_model_type", "peagle"), "peagle heads are not supported"},
		{with("transformer_layer_config", 3), "a field is not valid"},
		{without("d2t"), "lacks tensor d2t"},
		{without("embed_tokens.weight"), "lacks tensor embed_tokens.weight"},
		{without("midlayer.hidden_norm.weight"), "lacks tensor midlayer.hidden_norm.weight"},
		{offset(1), "gives output 1 the id 1, which is taken"},
		{offset(1 << 40), "gives output 0 the id 1099511627776, which"},
	} {
		_, err := tryOpen(t, o.drafting(modeltest.WriteHead(t, "original-narrow", c.opts), 3))
		requireError(t, err, "--speculative-model", c.want)
	}
	_, err := tryOpen(t, Options{Model: tinyEagle(t)})
	requireError(t, err, "eagle3 heads can only draft")
}

func TestThePlanForTheLargestEagle(t *testing.T) {
	const shapes = "../testdata/shapes/"
	o := Options{Model: shapes + "llama-3.3-70b-awq", KVCacheDType: "fp8", MaxModelLen: 8192}
	o.Speculation.Model = shapes + "llama-3.3-70b-eagle3"
	// fc; q; k and v, twice; o; the MLP; the head. The table is the target's.
	const parameters = 8192 * (3*8192 + 2*8192 + 2*2*2048 + 8192 + 3*28672 + 32000)
	for quantization, bits := range map[string]float64{"": 16, "int4": 4 + 20.0/128} {
		o.Speculation.Quantization = quantization
		plan := must(PlanMemory(t.Context(), o, PlanOptions{GPUMemory: 80 << 30}))(t)
		if share := float64(plan.DraftWeights) / (parameters * bits / 8); share < 1 || share > 1.02 {
			t.Errorf("%v bits: the head takes %d bytes", bits, plan.DraftWeights)
		}
		// A token has 2 × 8 × 128 bytes in each of 80 layers, and in the head's one.
		if perToken := plan.Cache / int64(plan.CacheTokens); perToken/2048 != 81 {
			t.Errorf("a token takes %d bytes", perToken)
		}
	}
}
