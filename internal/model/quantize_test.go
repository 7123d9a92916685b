package model

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"hunch/internal/device"
	"hunch/internal/hub"
	"hunch/internal/model/modeltest"
)

func denseMatrix(in, out int, weight func(in, out int) float32) device.HostMatrix {
	values := make([]float32, in*out)
	for i := range values {
		values[i] = weight(i%in, i/in)
	}
	return device.HostMatrix{
		MatrixShape: device.MatrixShape{In: in, Out: out, Type: device.F32}, Weights: device.Bytes(values),
	}
}

func TestQuantizeKeepsWeightsThatLieOnAGrid(t *testing.T) {
	for inputs, group := range map[int]int{256: 128, 576: 64, 96: 32} {
		// Every group has all sixteen levels, and a zero and a scale of its own. Output 5 is all zero.
		m := denseMatrix(inputs, 264, func(in, out int) float32 {
			zero, scale := (in/group+3*out)%16, float32((1+in/group+out%7)*min(1, (out-5)*(out-5)))/1024
			return float32((5*in+out)%16-zero) * scale
		})
		q := quantize(m)
		if err := q.Check(); err != nil || q.Group != group {
			t.Fatalf("%d inputs: shape %+v (%v), want groups of %d", inputs, q.MatrixShape, err, group)
		}
		for i := range m.In * m.Out {
			if got, want := weightAt(q, i%m.In, i/m.In), weightAt(m, i%m.In, i/m.In); got != want {
				t.Fatalf("%d inputs: the weight from %d to %d is %g, want %g", inputs, i%m.In, i/m.In, got, want)
			}
		}
	}
}

// The best sixteen even steps leave a normal variate an error of 0.107 deviations (Max, 1960). A grid that is fitted to
// each group must beat that.
func TestQuantizeBeatsOneGridForAll(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	m := denseMatrix(512, 256, func(_, _ int) float32 { return float32(random.NormFloat64()) })
	q := quantize(m)
	var got, want []float32
	for i := range m.In * m.Out {
		got, want = append(got, weightAt(q, i%m.In, i/m.In)), append(want, weightAt(m, i%m.In, i/m.In))
	}
	if miss := distance(got, want); !(miss < 0.107) {
		t.Errorf("the error is %.4f deviations", miss)
	}
}

func TestQuantizeDoesNotHideWeightsThatAreNotFinite(t *testing.T) {
	for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
		q := quantize(denseMatrix(32, 8, func(in, out int) float32 {
			if in == 3 && out == 2 {
				return float32(bad)
			}
			return 15
		}))
		if got := float64(weightAt(q, 3, 2)); !math.IsNaN(got) && !math.IsInf(got, 0) || weightAt(q, 3, 1) != 15 {
			t.Errorf("%g became %g, and its neighbour %g", bad, got, weightAt(q, 3, 1))
		}
	}
}

func quantizedRig(t *testing.T, dir string, q Quantize, opts rigOptions) *rig {
	t.Helper()
	c := must(ReadConfig(dir))(t)
	c.Quantize = q
	return newRig(t, modeltest.OpenDevice(t), c, Checkpoint(dir), opts)
}

func TestLoadQuantizesWhatItIsTold(t *testing.T) {
	headAlone := modeltest.Options{Edit: func(all tensors) {
		all["lm_head.weight"] = all["model.embed_tokens.weight"]
		delete(all, "model.embed_tokens.weight")
	}}
	layers, head, both := Quantize{Layers: true}, Quantize{Head: true}, Quantize{Layers: true, Head: true}
	text := sampleText(16)
	for _, c := range []struct {
		name, model string
		opts        modeltest.Options
		ask, int4   Quantize
		unchanged   bool
	}{
		{name: "layers", model: "qwen2", ask: layers, int4: layers},
		{name: "head", model: "llama", ask: head, int4: head},
		{name: "tied", model: "llama-tied", ask: both, int4: both},
		{name: "tied and stored as the head", model: "llama-tied", opts: headAlone, ask: head, int4: head},
		{name: "already int4", model: "llama-awq32", ask: layers, int4: layers, unchanged: true},
		{name: "odd vocabulary", model: "llama-tied", opts: modeltest.Options{Padding: 3}, ask: head, unchanged: true},
	} {
		dir := modeltest.Write(t, c.model, c.opts)
		var exact []float32
		t.Run(c.name+" as stored", func(t *testing.T) {
			exact = slices.Concat(openRig(t, dir, rigOptions{rows: len(text)}).allLogits(device.F16, text)...)
		})
		t.Run(c.name, func(t *testing.T) {
			r := quantizedRig(t, dir, c.ask, rigOptions{rows: len(text)})
			got := Quantize{Layers: r.layers[0].up.Shape().Int4(), Head: r.head.Shape().Int4()}
			if got != c.int4 || r.table.Shape().Int4() {
				t.Errorf("int4 are %+v, want %+v; the table is %+v", got, c.int4, r.table.Shape())
			}
			// Unrelated logits would be √2 apart.
			miss := distance(slices.Concat(r.allLogits(device.F16, text)...), exact) /
				distance(exact, make([]float32, len(exact)))
			if !(miss < 0.5) || (miss == 0) != c.unchanged {
				t.Errorf("the logits moved by %.3f of their size", miss)
			}
		})
	}
}

func TestARoundedHeadKeepsItsBestLogitsIfItIsTied(t *testing.T) {
	text, dir := sampleText(16), modeltest.Write(t, "llama-tied", modeltest.Options{Padding: 4096})
	var want [][]float32
	t.Run("as stored", func(t *testing.T) {
		want = openRig(t, dir, rigOptions{rows: len(text)}).allLogits(device.F16, text)
	})
	t.Run("rounded", func(t *testing.T) {
		r := quantizedRig(t, dir, Quantize{Head: true}, rigOptions{rows: len(text)})
		for i, got := range r.allLogits(device.F16, text) {
			best := slices.Index(got, slices.Max(got))
			miss, typical := float64(got[best]-want[i][best]), distance(got, want[i])
			if !(max(miss, -miss) < typical/100) {
				t.Errorf("row %d: the best logit is %g off, and a typical one %g", i, miss, typical)
			}
		}
	})
}

// A quantised model is meant to draft for itself, so its greedy token must mostly be the one that transformers chose.
func TestQuantizedRealModelMostlyAgrees(t *testing.T) {
	if testing.Short() {
		t.Skip("downloads and runs a real model")
	}
	want := readExpected[expected](t, testdata+"expected/smollm2-135m.json")
	dir := must(hub.Resolve(t.Context(), want.Checkpoint, hub.Options{}))(t)
	r := quantizedRig(t, dir, Quantize{Layers: true, Head: true}, rigOptions{rows: 128, tokens: 128})
	agreed, rows := 0, 0
	for _, c := range want.Cases {
		if c.cacheType() != device.F16 {
			continue
		}
		logits := r.allLogits(device.F16, c.Tokens)
		for _, row := range c.Rows {
			if rows++; logits[row.Position][row.IDs[0]] == slices.Max(logits[row.Position]) {
				agreed++
			}
		}
	}
	if t.Logf("%d of %d greedy tokens agree", agreed, rows); agreed*3 <= rows*2 {
		t.Error("that is not over two thirds")
	}
}

func BenchmarkQuantize(b *testing.B) {
	m := NewRandom(1).Matrix(device.MatrixShape{In: 3072, Out: 4096, Type: device.BF16})
	b.SetBytes(int64(len(m.Weights)))
	for b.Loop() {
		quantize(m)
	}
}
