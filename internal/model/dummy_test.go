package model

import (
	"bytes"
	"math"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

func TestDummyMatricesAreCentredAndScaled(t *testing.T) {
	r := NewRandom(1)
	for _, shape := range []device.MatrixShape{
		{In: 512, Out: 256, Type: device.F32},
		{In: 512, Out: 256, Type: device.F16},
		{In: 512, Out: 256, Type: device.BF16},
		{In: 512, Out: 256, Type: device.F16, Group: 128},
		{In: 512, Out: 256, Type: device.FP8, Group: 128},
		{In: 28672, Out: 512, Type: device.F16, Group: 128}, // longer than a pool's period
	} {
		m := r.Matrix(shape)
		if err := m.Check(); err != nil {
			t.Fatal(err)
		}
		var sum, squares, zeros, n float64
		for in := 0; in < m.In; in += m.In / 512 {
			for out := range m.Out {
				w := float64(weightAt(m, in, out)) * math.Sqrt(float64(m.In))
				sum, squares, n = sum+w, squares+w*w, n+1
				if w == 0 {
					zeros++
				}
			}
		}
		// One nibble in 16 equals its zero.
		if ok := math.Abs(sum/n) < 0.02 && math.Abs(squares/n-1) < 0.1 && zeros/n < 0.07; !ok {
			t.Errorf("%+v: mean %.3f, variance %.3f, share of zeros %.3f", shape, sum/n, squares/n, zeros/n)
		}
		if bytes.Equal(m.Weights, r.Matrix(shape).Weights) {
			t.Errorf("%+v: two matrices are the same", shape)
		}
	}
}

func TestDummyModelStaysFiniteOver80Layers(t *testing.T) {
	for _, name := range []string{"qwen2-awq64", "llama", "llama-modelopt"} {
		t.Run(name, func(t *testing.T) {
			c := must(ReadConfig(modeltest.Write(t, name, modeltest.Options{})))(t)
			c.Layers = 80
			r := newRig(t, modeltest.OpenDevice(t), c, Dummy(1), rigOptions{rows: 8})
			for i, row := range r.allLogits(device.FP8, sampleText(8)) {
				if deviation := distance(row, make([]float32, len(row))); !(deviation > 0.5 && deviation < 2) {
					t.Errorf("row %d has logits of deviation %g, want about 1", i, deviation)
				}
			}
		})
	}
}

// distance is the root mean square of a − b.
func distance(a, b []float32) float64 {
	var squares float64
	for i := range a {
		squares += float64(a[i]-b[i]) * float64(a[i]-b[i])
	}
	return math.Sqrt(squares / float64(len(a)))
}

// sink takes matrices and keeps nothing, so that a model of any size loads.
type sink struct{ device.Device }

func (sink) NewMatrix(parts ...device.HostMatrix) (device.Matrix, error) {
	_, err := device.JoinedShape(parts...)
	return nil, err
}

func (d sink) NewGatedMatrix(gate, up device.HostMatrix) (device.Matrix, error) {
	return d.NewMatrix(gate, up)
}

// BenchmarkDummy70B is the host's part of --load-format dummy. The bytes that it allocates bound its memory.
func BenchmarkDummy70B(b *testing.B) {
	c, dev := must(ReadConfig(testdata+"shapes/llama-3.3-70b-awq"))(b), sink{modeltest.OpenDevice(b)}
	b.ReportAllocs()
	for b.Loop() {
		must(Load(b.Context(), dev, c, Dummy(1), Options{MaxRows: 1}))(b)
	}
}
