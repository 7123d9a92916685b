package ranks

import (
	"fmt"
	"math"
	"testing"

	"hunch/internal/device"
	"hunch/internal/hub"
	"hunch/internal/model"
	"hunch/internal/model/modeltest"
)

// Ranks change only the order of F32 sums. That moves a logit by about 10⁻⁶, until it takes a key or a value across
// the edge between two of the cache's numbers: a step of 2⁻¹⁰ in F16, and of 2⁻³ in FP8. The bounds are relative to
// the logits' root mean square. A wrong slice gives an error near 1.
var bounds = map[device.DType]float64{device.F16: 0.005, device.FP8: 0.1}

// read takes two texts through a prefill and then through decodes and verifications, together.
func (r *rig) read(t *testing.T, prefill, vocabulary int) (logits []float32) {
	t.Helper()
	first := device.Sequence{Slot: 3, Blocks: []int32{9, 2, 31, 4, 17, 5, 6}}
	second := device.Sequence{Slot: maxRows + 7, Blocks: []int32{0, 30, 1, 8, 3, 7, 20}}
	spare := device.FirstBlocks(blocks)[textBlocks:]
	first.State, second.State = &device.State{Blocks: spare}, &device.State{Blocks: spare[len(spare)/2:]}
	for step, counts := range [][2]int{{prefill, 5}, {1, 1}, {6, 1}, {1, 3}} {
		tokens := make([]int32, 2*maxRows)
		for i := range tokens {
			tokens[i] = int32(device.Noise(step).With(uint64(i)) % device.Noise(vocabulary))
		}
		first.Start, first.Count = first.Start+first.Count, counts[0]
		second.Start, second.Count = second.Start+second.Count, counts[1]
		logits = append(logits, must(r.pass(tokens, first, second))(t)...)
	}
	return logits
}

func requireClose(t *testing.T, got, want []float32, bound float64) {
	t.Helper()
	var worst, squares float64
	for i, w := range want {
		worst, squares = max(worst, math.Abs(float64(got[i]-w))), squares+float64(w*w)
	}
	relative := worst / math.Sqrt(squares/float64(len(want)))
	if t.Logf("the largest difference is %.1e of the logits' size", relative); !(relative <= bound) {
		t.Errorf("that is above %v", bound)
	}
}

// widened is a tiny model with the given heads, and an MLP of one quantisation group of 128 for each rank.
func widened(t *testing.T, name string, ranks, heads, keyHeads int) string {
	t.Helper()
	base := must(model.ReadConfig(modeltest.Write(t, name, modeltest.Options{Layers: 2})))(t)
	o := modeltest.Options{Layers: 2, Shape: map[string]any{
		"num_attention_heads": heads, "num_key_value_heads": keyHeads, "head_dim": base.HeadSize,
		"intermediate_size": 128 * ranks, "moe_intermediate_size": 128 * ranks,
		"shared_expert_intermediate_size": 128 * ranks,
		"linear_num_key_heads":            ranks, "linear_num_value_heads": 2 * ranks,
	}}
	if base.Family == "opt" {
		o.Context, o.Shape = 128, map[string]any{
			"num_attention_heads": heads, "hidden_size": heads * base.HeadSize, "ffn_dim": 128 * ranks,
		}
		if base.TableWidth == 0 {
			o.Shape["word_embed_proj_dim"] = heads * base.HeadSize
		}
	}
	if o.Padding = 3; base.Int4 != nil && base.Int4.Head || base.FP8 != nil {
		o.Padding = 64 // whole words for every rank
	}
	return modeltest.Write(t, name, o)
}

func TestLogitsAreThoseOfOneRank(t *testing.T) {
	for i, name := range modeltest.Names() {
		// Key heads are divided, one to a rank, and repeated.
		for _, c := range []struct{ ranks, heads, keyHeads int }{{2, 4, 4}, {3, 6, 3}, {4, 8, 2}} {
			if testing.Short() && (i+c.ranks)%8 != 0 {
				continue
			}
			t.Run(fmt.Sprint(name, " on ", c.ranks), func(t *testing.T) {
				dir := widened(t, name, c.ranks, c.heads, c.keyHeads)
				config := must(model.ReadConfig(dir))(t)
				if config.Int4 != nil && config.Int4.Reordered {
					_, err := config.Share(0, c.ranks)
					requireError(t, err, "activation order")
					return
				}
				for cacheType, bound := range bounds {
					// 70 rows are more than the back end gathers at a time.
					want := open(t, Config{Size: 1}, dir, cacheType).read(t, 70, modeltest.Vocabulary)
					got := open(t, Config{Size: c.ranks}, dir, cacheType).read(t, 70, modeltest.Vocabulary)
					requireClose(t, got, want, bound)
				}
			})
		}
	}
}

func TestProcessesGiveTheBitsOfGoroutines(t *testing.T) {
	dir := widened(t, "qwen2-awq64", 3, 6, 1)
	want := open(t, Config{Size: 3}, dir, device.F16).read(t, 70, modeltest.Vocabulary)
	got := open(t, Config{Size: 3, Processes: true}, dir, device.F16).read(t, 70, modeltest.Vocabulary)
	requireClose(t, got, want, 0)
}

func TestARealModelOnThreeRanks(t *testing.T) {
	if testing.Short() {
		t.Skip("downloads and runs a real model")
	}
	dir := must(hub.Resolve(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct", hub.Options{}))(t)
	const commonTokens = 5000
	want := open(t, Config{Size: 1}, dir, device.F16).read(t, 20, commonTokens)
	requireClose(t, open(t, Config{Size: 3}, dir, device.F16).read(t, 20, commonTokens), want, bounds[device.F16])
}
