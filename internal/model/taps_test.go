package model

import (
	"math"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

func TestTapsEqualTransformersHiddenStates(t *testing.T) {
	for _, name := range []string{"gemma3", "gemma4", "gemma4-moe", "gpt-oss"} {
		t.Run(name, func(t *testing.T) {
			want := readExpected[expected](t, testdata+"expected/"+name+".json")
			text := want.Cases[0].Tokens
			dir := modeltest.Write(t, name, modeltest.Options{})
			r := openRig(t, dir, rigOptions{rows: len(text), tokens: len(text)})
			activation, hidden := r.dev.Info().Activation, r.config.Hidden
			row := make([]byte, modeltest.Layers*hidden*activation.Size())
			out := must(r.dev.Alloc(int64(r.Rows(len(text)) * len(row))))(t)
			r.Tap(Taps{Layers: []int{0, 1, 2}, Norms: make([]device.Norm, modeltest.Layers), Out: out})
			check := r.compare(want.Kind, want.Cases[0])
			check.prefilled(len(text))
			if err := r.dev.Read(row, out, int64((len(text)-1)*len(row))); err != nil {
				t.Fatal(err)
			}
			for layer := range modeltest.Layers {
				for i, x := range want.Streams[layer] {
					got := float64(floatAt(row, activation, layer*hidden+i) / r.Lend().TapScale.Factor())
					if !(math.Abs(got-x) <= check.bound.Mean) {
						t.Errorf("element %d enters layer %d as %g, want %g", i, layer, got, x)
					}
				}
			}
		})
	}
}
