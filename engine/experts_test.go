package engine

import (
	"math"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// Other rows and drafts change which rows an expert takes together, and must not change what each gets from it.
func TestOutputOfExpertsDoesNotDependOnSettings(t *testing.T) {
	if testing.Short() {
		t.Skip("starts no goroutine that a dense model does not")
	}
	for name, activations := range map[string]string{"qwen3-moe": "auto", "mixtral-fp8-channels": "fp8"} {
		t.Run(name, func(t *testing.T) {
			o := Options{Model: modeltest.Write(t, name, modeltest.Options{}), ActivationDType: activations}
			o.Deterministic = activations == "fp8" // or a GPU would round only large batches
			trySettings(t, o, 9)                   // one for each proposer
		})
	}
}

func TestRanksKeepTheOutputOfExperts(t *testing.T) {
	o := Options{Model: modeltest.Write(t, "granite-moe", modeltest.Options{}), MaxNumBatchedTokens: 48}
	requests := mixed(4, 20)
	want := generate(t, mustOpen(t, o), requests...)
	divided := o.drafting(modeltest.WriteDraft(t, "granite-moe", modeltest.Options{}), 3)
	got := generate(t, must(openDivided(t.Context(), t, divided, 2, nil))(t), requests...)

	j := newJudge(t, o)
	j.nearTie = max(j.nearTie, 0.01) // ranks change the order of sums
	j.requireEqual(t, requests, got, want)
	requireAccepted(t, got...)
}

func TestThePlanForExpertsIsWhatTheStartTakes(t *testing.T) {
	// Beside so small a cache, the experts are most of the memory. A GPU's plan also has room for the driver's graphs.
	o := Options{Device: "cpu", LoadFormat: "dummy", NumBlocks: 8}
	o.MaxNumSeqs, o.MaxNumBatchedTokens = 2, 16
	o.Model = modeltest.Write(t, "qwen3-moe", modeltest.Options{Config: object{"num_experts": 256}})
	for _, o.Quantization = range []string{"", "fp8"} {
		plan, meter := must(PlanMemory(t.Context(), o, PlanOptions{}))(t), &meteredDevice{}
		mustOpen(t, o, func(dev device.Device) device.Device { meter.Device = dev; return meter })
		planned := plan.Weights + plan.Working + plan.Cache
		if math.Abs(float64(meter.bytes)/float64(planned)-1) > 0.01 || plan.Weights < planned/2 {
			t.Errorf("planned %+v, and allocated %d bytes", plan, meter.bytes)
		}
	}
}

func TestAGPURefusesByNameWhatItHasNoKernelsFor(t *testing.T) {
	for name, want := range map[string]string{
		"gemma3": "heads over 128 wide", "gemma4": "soft-capped logits", "gpt-oss": "MXFP4",
	} {
		dir := modeltest.Write(t, name, modeltest.Options{Layers: 1})
		roles := map[string]Options{"--model": {Model: dir}, "--speculative-model": tiny(t).drafting(dir, 2)}
		for flag, o := range roles {
			_, err := PlanMemory(t.Context(), o, PlanOptions{GPUMemory: 80 << 30})
			requireError(t, err, flag, want, "--device cpu")

			card := newCard(h100, 1<<32)
			_, err = open(t.Context(), o, only(card))
			if requireError(t, err, flag, want, "--device cpu"); card.allocated != 0 {
				t.Errorf("%s %s was refused only after %d bytes were allocated", flag, name, card.allocated)
			}
		}
	}
}
