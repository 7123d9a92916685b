package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"hunch/internal/checkpoint"
	"hunch/internal/device"
)

const (
	fp8Element = "F8_E4M3"
	// exponentElement is a power of two, as the exponent of an F32.
	exponentElement = "F8_E8M0"
)

// shape is that of a quantised module.
func (q *FP8) shape(in, out int) device.MatrixShape {
	return device.MatrixShape{In: in, Out: out, Type: device.FP8, Group: min(cmp.Or(q.BlockInputs, in), in)}
}

// blocks is the number of an FP8 module's scales along its outputs and along its inputs.
func (p matrixPart) blocks() (outputs, inputs int) {
	return (p.Out-1)/cmp.Or(p.fp8.BlockOutputs, p.Out) + 1, p.In / p.Group
}

// checkFP8 finds a module's scales, which quantisers name differently and give more or fewer axes of length 1.
func (r *storedReader) checkFP8(part *matrixPart) error {
	outputs, inputs := part.blocks()
	part.scales = storedTensor{part.module + ".weight_scale", anyFloat, []int{outputs, inputs}}
	if _, ok := r.find(part.scales.name + "_inv"); ok { // the inverse of the quantiser's factor, so the same thing
		part.scales.name += "_inv"
	}
	squeezed := func(shape []int) []int {
		return slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 1 })
	}
	t, ok := r.find(part.scales.name)
	if ok && slices.Equal(squeezed(t.Shape), squeezed(part.scales.shape)) {
		part.scales.shape = t.Shape
	}
	if t.Type == exponentElement {
		part.scales.element = exponentElement
	}
	for _, want := range part.tensors() {
		if _, err := r.expect(want); err != nil {
			return err
		}
	}
	// Each token gets its own scale at run time, in place of any that was calibrated.
	for _, suffix := range []string{".input_scale", ".activation_scale", ".act_scale"} {
		if t, ok := r.find(part.module + suffix); ok && part.fp8.Activations {
			r.expected[t.Name] = true
		}
	}
	r.allowZeros(part.module + ".weight_zero_point")
	r.allowZeros(part.module + ".input_zero_point")
	return nil
}

// spreadScales gives every output the scales of its block, as HostMatrix.Scales.
func (p matrixPart) spreadScales(t checkpoint.Tensor) ([]byte, error) {
	var stored []float32
	if t.Type == exponentElement {
		for _, exponent := range t.Data {
			stored = append(stored, float32(math.Ldexp(1, int(exponent)-127)))
		}
	} else {
		stored = floats(t)
	}
	// A GPU holds 256 × scale in F16, and weights of over 100,000 are those of no model.
	const largest = 255
	if i := slices.IndexFunc(stored, func(scale float32) bool { return !(scale >= 0 && scale <= largest) }); i >= 0 {
		return nil, fmt.Errorf("%s: tensor %s has the scale %g, which is not from 0 to %d: quantise the model again",
			t.Path(), t.Name, stored[i], largest)
	}
	_, groups := p.blocks()
	scales, height := make([]float32, 0, groups*p.Out), cmp.Or(p.fp8.BlockOutputs, p.Out)
	for group := range groups {
		for out := range p.Out {
			scales = append(scales, stored[out/height*groups+group])
		}
	}
	return device.Bytes(scales), nil
}
