package model

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/x448/float16"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// halving rounds the activations that Gemma's dense operations leave to F16, if the device does not itself.
type halving struct {
	device.Device
	// gated is the largest gated product before its scale.
	gated float32
}

func (d *halving) Info() device.Info {
	info := d.Device.Info()
	info.GraphRows = 0 // nothing can be read within a graph
	return info
}

func (d *halving) round(b device.Buffer, elements int) (largest float32) {
	t := d.Info().Activation
	data, values := make([]byte, elements*t.Size()), make([]float32, elements)
	_ = d.Read(data, b, 0) // The device keeps a failure for the next Read.
	for i := range values {
		values[i] = float16.Fromfloat32(floatAt(data, t, i)).Float32()
	}
	if t == device.F32 {
		d.Write(b, 0, device.Bytes(values))
	}
	return slices.Max(values)
}

func (d *halving) Embed(op device.Embed) {
	d.Device.Embed(op)
	d.round(op.Out, op.Rows*op.Table.Shape().In)
}

func (d *halving) ProjectQKV(op device.ProjectQKV) {
	d.Device.ProjectQKV(op)
	d.round(op.Queries, op.Rows*op.Cache.Kind(op.Sliding).QueryWidth())
}

func (d *halving) Attend(op device.Attend) {
	d.Device.Attend(op)
	d.round(op.Out, op.Rows*op.Cache.Kind(op.Sliding).QueryWidth())
}

func (d *halving) ProjectGated(op device.ProjectGated) {
	d.Device.ProjectGated(op)
	d.gated = max(d.gated, d.round(op.Out, op.Rows*op.Weight.Shape().Out/2)/op.Gate.Scale.Factor())
}

func (d *halving) ProjectResidual(op device.ProjectResidual) {
	d.Device.ProjectResidual(op)
	d.round(op.Out, op.Rows*op.Weight.Shape().Out)
}

func (d *halving) Place(op device.Place) {
	d.Device.Place(op)
	d.round(op.Out, op.Rows*op.OutWidth)
}

// listener is the beginning of a head that takes the stream as it enters layer 1, and leaves it as it is.
func listener(t *testing.T, r *rig, rows int) *drafting {
	width := r.config.Hidden
	identity := make([]uint16, width*width)
	for i := range width {
		identity[i*width+i] = float16.Fromfloat32(1).Bits()
	}
	shape, bytes := device.MatrixShape{In: width, Out: width, Type: device.F16}, int64(4*r.Rows(rows)*width)
	return &drafting{
		dev: r.dev, size: HeadConfig{Config: r.config, Taps: []int{1}},
		fuse:     must(r.dev.NewMatrix(device.HostMatrix{MatrixShape: shape, Weights: device.Bytes(identity)}))(t),
		tapNorms: make([]device.Norm, 1), tapScale: r.Lend().TapScale,
		tapped: must(r.dev.Alloc(bytes))(t), fused: must(r.dev.Alloc(bytes))(t),
	}
}

// The tiny Gemma 4 is multiplied by powers of two that its norms take out again, so its logits stay transformers'.
func TestGemmaOutgrowsF16AndIsRightWithF16Activations(t *testing.T) {
	exponents := map[string]int{
		"up_proj": 16, "down_proj": 8, "o_proj": 16, "embed_tokens": 16,
		"post_attention_layernorm": 16, "post_feedforward_layernorm": 16,
	}
	dir := modeltest.Write(t, "gemma4", modeltest.Options{
		Config: object{"tie_word_embeddings": false}, // the head keeps its size
		Edit: func(all tensors) {
			head := all["model.embed_tokens.weight"]
			for name, tensor := range all {
				path := strings.Split(name, ".")
				values, factor := make([]float32, len(tensor.Data)/2), math.Ldexp(1, exponents[path[len(path)-2]])
				for i := range values {
					values[i] = floatAt(tensor.Data, device.BF16, i) * float32(factor)
				}
				all[name] = modeltest.Tensor{Type: "F32", Shape: tensor.Shape, Data: device.Bytes(values)}
			}
			all["lm_head.weight"] = head
		},
	})
	want := readExpected[expected](t, testdata+"expected/gemma4.json")
	c, length := want.Cases[0], len(want.Cases[0].Tokens)
	dev := &halving{Device: modeltest.OpenDevice(t)}
	r := newRig(t, dev, must(ReadConfig(dir))(t), Checkpoint(dir), rigOptions{rows: length})
	head := listener(t, r, length)
	r.Tap(head.Taps())
	check := r.compare(want.Kind, c)
	check.bound = readBounds(t)[want.Kind]["f16"][c.Cache]
	check.stepTo(length, length, check.prefilled(0))
	check.report("a stream and gated products 65,536 times as large")

	residual := make([]float32, length*check.config.Hidden)
	if err := dev.Read(device.Bytes(residual), check.residual, 0); err != nil {
		t.Fatal(err)
	}
	if stream := slices.Max(residual); !(min(stream, dev.gated) > 65504) {
		t.Errorf("the stream reaches only %g, and the gated products %g", stream, dev.gated)
	}

	check = r.compare(want.Kind, c)
	check.prefilled(length)
	head.fuseTaps(r.Rows(length), r.normed)
	if err := dev.Read(device.Bytes(residual), head.fused, 0); err != nil {
		t.Fatal(err)
	}
	fused := residual[(length-1)*r.config.Hidden:]
	for i, x := range want.Streams[1] {
		if got := float64(fused[i]) / 65536; !(math.Abs(got-x) <= readBounds(t)[want.Kind]["f16"][c.Cache].Mean) {
			t.Errorf("a head gets element %d of the stream as 65,536 × %g, want %g", i, got, x)
		}
	}
}
