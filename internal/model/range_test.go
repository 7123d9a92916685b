package model

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// rescaled is the tiny llama, whose weights are F32, with some modules multiplied by powers of two. The callers choose
// them so that the logits stay what transformers computed.
func rescaled(t *testing.T, exponents map[string]int) (*comparison, expectedCase) {
	t.Helper()
	dir := modeltest.Write(t, "llama", modeltest.Options{Edit: func(all tensors) {
		for name, tensor := range all {
			path := strings.Split(name, ".")
			values := make([]float32, len(tensor.Data)/4)
			for i := range values {
				values[i] = floatAt(tensor.Data, device.F32, i) * float32(math.Ldexp(1, exponents[path[len(path)-2]]))
			}
			copy(tensor.Data, device.Bytes(values))
		}
	}})
	want := readExpected[expected](t, testdata+"expected/llama.json")
	c := want.Cases[0]
	return openRig(t, dir, rigOptions{rows: len(c.Tokens), tokens: len(c.Tokens)}).compare(want.Kind, c), c
}

func TestResidualStreamMayExceedF16(t *testing.T) {
	check, c := rescaled(t, map[string]int{"embed_tokens": 15, "v_proj": 7, "o_proj": 8, "up_proj": 7, "down_proj": 8})
	check.stepTo(len(c.Tokens), len(c.Tokens), check.prefilled(0))
	check.report("a residual stream 32,768 times as large")

	residual := make([]float32, len(c.Tokens)*check.config.Hidden)
	if err := check.dev.Read(device.Bytes(residual), check.residual, 0); err != nil || !(slices.Max(residual) > 65504) {
		t.Errorf("the stream reaches only %g (error %v)", slices.Max(residual), err)
	}
}

// A back end with F16 activations cannot be right here. It must then give logits that fail their request, never
// finite ones that are wrong.
func TestActivationsBeyondF16AreRightOrNotFinite(t *testing.T) {
	check, c := rescaled(t, map[string]int{"up_proj": 16, "down_proj": -16})
	logits := check.allLogits(device.F16, c.Tokens)
	failed := 0
	for _, row := range c.Rows {
		if best := float64(slices.Max(logits[row.Position])); math.IsNaN(best) || math.IsInf(best, 0) {
			failed++
		} else {
			check.add(logits[row.Position], row, check.bound)
		}
	}
	if wide := check.dev.Info().Activation == device.F32; wide != (failed == 0) {
		t.Errorf("%d of %d rows are not finite with %v activations", failed, len(c.Rows), check.dev.Info().Activation)
	}
	if failed < len(c.Rows) {
		check.report("activations 65,536 times as large")
	}
}

func TestFP8CacheDoesNotDependOnTheFirstRequest(t *testing.T) {
	dir := modeltest.Write(t, "qwen3", modeltest.Options{})
	var logits [][][]float32
	for _, first := range [][]int32{{modeltest.EndID}, sampleText(16)} {
		t.Run(fmt.Sprintf("after %d tokens", len(first)), func(t *testing.T) {
			r := openRig(t, dir, rigOptions{rows: 16})
			r.bind(device.FP8)
			r.advance(len(first), &textReader{text: first})
			r.advance(8, &textReader{text: sampleText(24)[16:]})
			logits = append(logits, r.logits(0, 7))
		})
	}
	if len(logits) != 2 || !reflect.DeepEqual(logits[0], logits[1]) {
		t.Error("the second request's logits differ")
	}
}
