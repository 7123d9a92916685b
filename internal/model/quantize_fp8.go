package model

import (
	"cmp"

	"hunch/internal/device"
)

// fp8Shape is a dense shape in FP8, with a scale for each output. Other shapes stay as they are.
func fp8Shape(s device.MatrixShape) device.MatrixShape {
	if !s.Quantised() {
		s.Type, s.Group = device.FP8, s.In
	}
	return s
}

// readAsFP8 is read, rounded to FP8. A scale comes from all of an output's inputs, even those of other ranks, so that
// the weights do not depend on the number of ranks.
func (p matrixPart) readAsFP8(r reader) ([]device.HostMatrix, error) {
	before, after := cmp.Or(p.shard, wholeShard), wholeShard
	if p.split == byInputs {
		before, after = after, before
	}
	pieces, err := r.matrix(p, before)
	if err != nil {
		return nil, err
	}
	rounded := roundToFP8(pieces[0])
	p.MatrixShape = rounded.MatrixShape
	pieces[0], err = p.slice(rounded, after)
	return pieces, err
}

// roundToFP8 scales each output's largest weight to FP8's largest value, on all cores.
func roundToFP8(m device.HostMatrix) device.HostMatrix {
	values, scales := make([]byte, m.In*m.Out), make([]float32, m.Out)
	forOutputs(m.Out, func(first, end int) {
		weights := make([]float32, m.In)
		for out := first; out < end; out++ {
			var peak float32 // A weight that is not finite makes it so, and shows in the logits as it would have.
			for i := range weights {
				weights[i] = floatAt(m.Weights, m.Type, out*m.In+i)
				peak = max(peak, weights[i], -weights[i])
			}
			scales[out] = cmp.Or(peak/device.LargestFP8, 1)
			for i, w := range weights {
				values[out*m.In+i] = device.ToFP8(w / scales[out])
			}
		}
	})
	return device.HostMatrix{MatrixShape: fp8Shape(m.MatrixShape), Weights: values, Scales: device.Bytes(scales)}
}
