package model

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// fp8At decodes e4m3 by its definition.
func fp8At(code byte) float32 {
	exponent, fraction := int(code>>3&15), float64(code&7)/8
	if exponent > 0 {
		exponent, fraction = exponent-1, fraction+1
	}
	return float32(math.Ldexp(fraction, exponent-6)) * float32(1-2*int(code>>7))
}

// renaming replaces an ending of tensors' names.
func renaming(pairs ...string) func(tensors) {
	return func(all tensors) {
		for _, name := range slices.Collect(maps.Keys(all)) {
			for pair := range slices.Chunk(pairs, 2) {
				if start, found := strings.CutSuffix(name, pair[0]); found {
					all[start+pair[1]] = all[name]
					delete(all, name)
				}
			}
		}
	}
}

func TestVariantsOfFP8FilesGiveTheSameLogits(t *testing.T) {
	asExponents := func(all tensors) {
		for name, scales := range all {
			if strings.HasSuffix(name, "_inv") {
				var exponents []byte
				for i := range len(scales.Data) / 4 {
					exponents = append(exponents, byte(math.Float32bits(floatAt(scales.Data, device.F32, i))>>23))
				}
				all[name] = modeltest.Tensor{Type: "F8_E8M0", Shape: scales.Shape, Data: exponents}
			}
		}
	}
	oneCacheScale := func(all tensors) {
		for name := range all {
			if attention, found := strings.CutSuffix(name, "k_proj.k_scale"); found {
				all[attention+"v_proj.v_scale"] = all[name]
			}
		}
	}
	text := sampleText(8)
	for name, c := range map[string]struct {
		model         string
		plain, varied modeltest.Options
	}{
		"scales that are exponents": {model: "qwen3-fp8-blocks", varied: modeltest.Options{Edit: asExponents}},
		"AutoFP8's names": {model: "llama-fp8-static", varied: modeltest.Options{
			Edit: renaming("_scale_inv", "_scale", "activation_scale", "input_scale"),
		}},
		"one scale for keys and values": {"llama-modelopt", modeltest.Options{Edit: oneCacheScale}, modeltest.Options{
			Edit: renaming("k_proj.k_scale", "kv_scale", "v_proj.v_scale", "q_proj.q_scale"),
		}},
		"exempt but quantised": {model: "qwen2-compressed-fp8-channels", varied: modeltest.Options{
			Config: quantisedBy("modelopt", object{"quant_algo": "FP8_PER_CHANNEL_PER_TOKEN", "ignore": []string{"*"}}),
		}},
	} {
		var logits [][][]float32
		for _, opts := range []modeltest.Options{c.plain, c.varied} {
			t.Run(name, func(t *testing.T) {
				r := openRig(t, modeltest.Write(t, c.model, opts), rigOptions{rows: len(text)})
				logits = append(logits, r.allLogits(device.FP8, text))
			})
		}
		if len(logits) == 2 && !reflect.DeepEqual(logits[0], logits[1]) {
			t.Errorf("%s: the logits differ", name)
		}
	}
}

func TestLoadNamesWhatDoesNotMatchInFP8(t *testing.T) {
	const module = "model.layers.2.mlp.up_proj"
	set := func(name, element string, data []byte, shape ...int) func(tensors) {
		return func(all tensors) { all[module+name] = modeltest.Tensor{Type: element, Shape: shape, Data: data} }
	}
	floats := func(values ...float32) []byte { return device.Bytes(values) }
	opened, nan := reservedDevice(t), float32(math.NaN())
	for want, opts := range map[string]modeltest.Options{
		"lacks tensor " + module + ".weight_scale": {Edit: func(all tensors) { delete(all, module+".weight_scale") }},
		"has shape [4], not [2 2]":                 {Edit: set(".weight_scale", "F32", floats(1, 1, 1, 1), 4)},
		"has the scale -1":                         {Edit: set(".weight_scale", "F32", floats(1, -1, 1, 1), 2, 2)},
		"has the scale NaN":                        {Edit: set(".weight_scale", "F32", floats(1, nan, 1, 1), 2, 2)},
		"has type I32":                             {Edit: set(".weight_scale", "I32", make([]byte, 16), 2, 2)},
		"has type F8_E5M2, not F8_E4M3":            {Edit: set(".weight", "F8_E5M2", make([]byte, 1<<16), 256, 256)},
		module + ".weight_zero_point":              {Edit: set(".weight_zero_point", "F8_E4M3", []byte{1}, 1)},
		module + ".pre_quant_scale":                {Edit: set(".pre_quant_scale", "F32", floats(1), 1)},
		"has type F8_E4M3: use":                    {Config: object{"quantization_config": nil}},
	} {
		dir := modeltest.Write(t, "llama-modelopt-blocks", opts)
		_, err := Load(t.Context(), opened, must(ReadConfig(dir))(t), Checkpoint(dir), Options{MaxRows: 1})
		wantError(t, err, want)
	}
}

func TestRoundingToFP8TakesTheNearestValue(t *testing.T) {
	dense := NewRandom(1).Matrix(device.MatrixShape{In: 96, Out: 40, Type: device.F32})
	weights := make([]float32, dense.In*dense.Out)
	for i := range weights[dense.In:] { // the last output stays 0
		weights[i] = floatAt(dense.Weights, device.F32, i) / float32(int(1)<<(i%20))
	}
	dense.Weights = device.Bytes(weights)
	rounded := roundToFP8(dense)
	must(0, rounded.Check())(t)
	for out, row := range slices.Collect(slices.Chunk(weights, dense.In)) {
		scale := floatAt(rounded.Scales, device.F32, out)
		if peak := max(slices.Max(row), -slices.Min(row)); peak != 0 && scale != peak/448 {
			t.Fatalf("output %d has the scale %g, and its largest weight is %g", out, scale, peak)
		}
		for in, w := range row {
			miss := func(value float32) float64 { return math.Abs(float64(value - w)) }
			for code := range 256 {
				if other := fp8At(byte(code)) * scale; code&127 != 127 &&
					!(miss(weightAt(rounded, in, out)) <= miss(other)*(1+1e-5)) {
					t.Fatalf("%g became %g, and %g is nearer", w, weightAt(rounded, in, out), other)
				}
			}
		}
	}
}

// The tiny checkpoint's weights have a scale for each output, so widening them and rounding them again loses nothing.
func TestRoundingWhileLoadingEqualsTheQuantiser(t *testing.T) {
	const name = "llama-modelopt-channels"
	widen := func(all tensors) {
		for name, weight := range all {
			if scales, quantised := all[name+"_scale"]; quantised {
				values := make([]float32, len(weight.Data))
				for i, code := range weight.Data {
					values[i] = fp8At(code) * floatAt(scales.Data, device.F32, i/weight.Shape[1])
				}
				all[name] = modeltest.Tensor{Type: "F32", Shape: weight.Shape, Data: device.Bytes(values)}
				delete(all, name+"_scale")
			}
		}
	}
	dir := modeltest.Write(t, name, modeltest.Options{Edit: widen, Config: object{"quantization_config": nil}})
	want := readExpected[expected](t, testdata+"expected/"+name+".json")
	length := len(want.Cases[0].Tokens)
	r := quantizedRig(t, dir, Quantize{Layers: true, FP8: true}, rigOptions{rows: length, tokens: 2 * length})
	if layer, head := r.layers[0].down.Shape(), r.head.Shape(); layer.Type != device.FP8 || head.Quantised() {
		t.Errorf("a layer has %+v, and the head %+v", layer, head)
	}
	check := r.compare(want.Kind, want.Cases[0])
	check.stepTo(length, length, check.prefilled(0))
	check.report("rounded while loading")
}

func TestWhoGetsFP8Inputs(t *testing.T) {
	older, cpu, hopper := device.Info{}, device.Info{FP8Rows: 1}, device.Info{FP8Rows: 48, FP8Pays: true}
	int4, weightsAlone := Config{Int4: &Int4{}}, Config{FP8: &FP8{}}
	both, rounded := Config{FP8: &FP8{Activations: true}}, Config{Quantize: Quantize{Layers: true, FP8: true}}
	for i, c := range []struct {
		Config
		info        device.Info
		asked, want bool
	}{
		{int4, hopper, false, false}, {int4, hopper, true, true}, {int4, cpu, true, true},
		{weightsAlone, hopper, false, false}, {weightsAlone, hopper, true, true},
		{both, hopper, false, true}, {both, cpu, false, false}, {both, older, false, false},
		{rounded, hopper, false, true}, {rounded, cpu, false, false},
		{Config{}, hopper, true, false}, {Config{Quantize: Quantize{Layers: true}}, hopper, true, true},
	} {
		if got := c.On(c.info, c.asked).FP8Inputs; got != c.want {
			t.Errorf("case %d: FP8Inputs is %t", i, got)
		}
	}
}

// Rounding to e4m3 moves an input by about 3% of its size, at each of a dozen products.
func TestFP8InputsMoveTheLogitsALittle(t *testing.T) {
	text := sampleText(160)
	for _, name := range []string{
		"llama-awq128", "llama-gptq-ordered", "opt-projected-awq", "qwen3-fp8-blocks", "qwen2-compressed-fp8-channels",
	} {
		dir := modeltest.Write(t, name, modeltest.Options{})
		var logits [][]float32
		for _, rounds := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				dev, c := modeltest.OpenDevice(t), must(ReadConfig(dir))(t)
				if c.FP8Inputs = rounds; dev.Info().FP8Rows == 0 {
					t.Skip("the device has no FP8 arithmetic")
				}
				r := newRig(t, dev, c, Checkpoint(dir), rigOptions{rows: len(text), tokens: 2 * len(text)})
				logits = append(logits, slices.Concat(r.allLogits(device.F16, text)...))
				for _, m := range []device.Matrix{r.layers[2].qkv, r.layers[2].output, r.layers[2].up, r.head} {
					if shape := m.Shape(); shape.FP8Inputs != (rounds && m != r.head && shape.Quantised()) {
						t.Errorf("a matrix has the shape %+v", shape)
					}
				}
			})
		}
		if len(logits) < 2 {
			continue
		}
		// Unrelated logits would be √2 apart.
		miss := distance(logits[0], logits[1]) / distance(logits[0], make([]float32, len(logits[0])))
		if t.Logf("%s: the logits move by %.3f of their size", name, miss); !(miss > 0.01 && miss < 0.25) {
			t.Error("that is not from 0.01 to 0.25")
		}
	}
}
