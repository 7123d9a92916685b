package engine

import (
	"cmp"
	"fmt"
	"testing"

	"hunch/internal/model/modeltest"
)

// tinyFlash is a DFlash or DSpark head for a tiny model of three layers.
func tinyFlash(t testing.TB, name string, config object) string {
	shape := object{"num_target_layers": modeltest.Layers, "aux_hidden_state_layer_ids": []int{1, 2}}
	shape["target_layer_ids"] = []int{0, 1}
	if name == "dflash" {
		shape["dflash_config"] = object{"mask_token_id": 317, "target_layer_ids": []int{0, 1}}
	}
	return modeltest.WriteHead(t, name, modeltest.Options{Shape: shape, Config: config})
}

func TestBlocksKeepTheOutput(t *testing.T) {
	for _, c := range []struct {
		head, cache, policy, quantization string
		longest                           int
	}{
		{"dflash", "auto", "fixed", "", 3},
		{"dflash-speculators", "auto", "adaptive", "int4", 7},
		{"dspark", "fp8", "fixed", "int4", 7},
		{"dspark-speculators", "auto", "adaptive", "", 8},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			o, requests := tiny(t), withEveryOption()
			o.KVCacheDType = c.cache
			want := generate(t, mustOpen(t, o), undrafted(requests)...)
			drafting := o.drafting(tinyFlash(t, c.head, nil), 9)
			s := &drafting.Speculation
			s.Policy, s.Quantization, s.NoLookup = c.policy, c.quantization, true
			e := mustOpen(t, drafting, priced(cheapDraft))
			newJudge(t, o).requireEqual(t, requests, generate(t, e, requests...), want)
			got := e.Stats().Speculation
			if min(got.AcceptedTokens, got.RejectedDrafts, got.Lengths[c.longest]) == 0 || got.Lengths[c.longest+1] > 0 {
				t.Errorf("want drafts of up to %d tokens, accepted and not: %+v", c.longest, got)
			}
		})
	}
}

func TestBlocksKeepTheDistribution(t *testing.T) {
	o := Options{Model: tiny(t).Model, MaxNumSeqs: 64}
	s := newSampling(t, o, penalised(Request{AllowedTokens: spell("abcdefgh")}), 2, manyOutputs/2)
	s.require(t, mustOpen(t, o.drafting(tinyFlash(t, "dspark-speculators", nil), 2)), false, generate)
}

func TestABlockHeadThatDoesNotFitIsRefused(t *testing.T) {
	o := tiny(t)
	for _, c := range []struct {
		head   string
		config object
		want   string
	}{
		{"dflash", object{"num_target_layers": 36}, "the head is for 36 layers, and --model has 3"},
		{"dflash", object{"hidden_size": 256}, "hidden_size of 256, and that of --model is 128"},
		{"dflash", object{"block_size": 1}, "block_size is 1"},
		{"dflash", object{"dflash_config": nil}, "mask_token_id must be an id below the vocab_size of 320"},
		{"dflash", object{"num_hidden_layers": 3}, "lacks tensor layers.2."},
		{"dflash", object{"layer_types": []string{"sliding_attention", "full_attention"}}, "layer_types other than"},
		{"dflash", object{"architectures": []string{"DFlash2DraftModel"}}, "dflash2 heads are not supported"},
		{"dspark", object{"mask_token_id": 320}, "mask_token_id must be"},
		{"dspark", object{"target_layer_ids": []int{0, 9}}, "layers [1 10], which are not distinct ones of the 3"},
		{"dspark", object{"target_layer_ids": []int{0, 2}}, "the last layer among target_layer_ids"},
		{"dspark", object{"target_layer_ids": nil}, "layers [], which"},
		{"dspark", object{"markov_head_type": "rnn"}, `markov_head_type "rnn" is not supported`},
		{"dspark", object{"markov_rank": -32}, "markov_rank is -32"},
		{"dspark", object{"markov_rank": 0}, "unexpected tensor markov_head"},
		{"dflash-speculators", object{"sliding_window_non_causal": true}, "sliding_window_non_causal true"},
		{"dflash-speculators", object{"target_hidden_size": 256}, "target_hidden_size other than"},
	} {
		_, err := tryOpen(t, o.drafting(tinyFlash(t, c.head, c.config), 3))
		requireError(t, err, "--speculative-model", c.want)
	}
	_, err := openDivided(t.Context(), t, o.drafting(tinyFlash(t, "dflash", nil), 3), 2, nil)
	requireError(t, err, "no lm_head", "--tensor-parallel-size")
}

// Start-up times drafters on made-up jobs, which must fit whatever the real ones do.
func TestHeadsReachTheEndOfTheSmallestContexts(t *testing.T) {
	target := tiny(t)
	for _, head := range []string{tinyEagle(t), tinyFlash(t, "dflash", nil), tinyFlash(t, "dspark", nil)} {
		for _, c := range []struct {
			policy                   string
			context, sequences, rows int
		}{{"adaptive", 2, 1, 1}, {"adaptive", 16, 1, 0}, {"adaptive", 32, 9, 9}, {"fixed", 33, 1, 0}} {
			o := target.drafting(head, 8)
			o.MaxModelLen, o.BlockSize, o.NumBlocks = c.context, 16, (c.context+15)/16
			o.MaxNumSeqs, o.MaxNumBatchedTokens, o.Speculation.Policy = c.sequences, cmp.Or(c.rows, 64), c.policy
			r := fewTokens([]Request{greedy([]int32{7}, 0)})[0]
			if got := generate(t, mustOpen(t, o), r)[0]; len(got.Tokens) != c.context-1 {
				t.Errorf("%+v: %d tokens", c, len(got.Tokens))
			}
		}
	}
}
