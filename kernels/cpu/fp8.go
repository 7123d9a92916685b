package cpu

import (
	"math"

	"hunch/internal/device"
)

// addFP8Strip is addStrip for FP8 weights. It sums each group unscaled, and then scales the sum.
func (k *kernels) addFP8Strip(sums, x []float32, rows int, m *matrix, strip []byte, t *threadScratch) {
	unscaled := t.unscaled[:rows*stripWidth]
	for g := range m.In / m.Group {
		group := strip[g*fp8GroupBytes(m.Group):]
		clear(unscaled)
		for first := 0; first < m.Group; first += chunkDepth {
			depth := min(chunkDepth, m.Group-first)
			kernel, weights := k.dense[device.FP8], group[scalesBytes+first*stripWidth:]
			if kernel == nil {
				widen(t.expanded[:depth*stripWidth], weights, device.FP8)
				kernel, weights = k.dense[device.F32], device.Bytes(t.expanded)
			}
			for row := 0; row < rows; row += tileRows {
				inputs := x[row*m.In+g*m.Group+first:]
				kernel(unscaled[row*stripWidth:], inputs, weights, min(tileRows, rows-row), m.In, depth)
			}
		}
		for row := range rows {
			sum := unscaled[row*stripWidth:][:stripWidth]
			k.weigh(sum, sum, view[float32](group), fp8Scale)
		}
		k.blend(sums[:len(unscaled)], unscaled, 1, 1)
	}
}

// roundRows copies rows of x to scratch, rounded as device.MatrixShape.FP8Inputs says.
func (d *backend) roundRows(x []float32, rows, width int) []float32 {
	const roundingCost = 64
	d.pool.run(rows, rows*width*roundingCost, func(_, row int) {
		d.kernels.roundRow(d.scratch.rounded[row*width:][:width], x[row*width:][:width])
	})
	return d.scratch.rounded
}

func (k *kernels) roundRow(to, x []float32) {
	// Magnitudes are ordered as their bits are, and NaN's come last.
	var peakBits uint32
	for _, v := range x {
		peakBits = max(peakBits, math.Float32bits(v)&^(1<<31))
	}
	peak := math.Float32frombits(peakBits)
	inverse, scale := device.LargestFP8/peak, peak/device.LargestFP8*fp8Scale
	if inverse == infinity {
		inverse = 0
	}
	for i, v := range x {
		to[i] = v * inverse
	}
	codes := device.Bytes(to)
	k.narrow[device.FP8](codes, to)
	for i := len(to) - 1; i >= 0; i-- { // backwards, as the codes lie at the start of the row
		to[i] = fp8Values[codes[i]] * scale
	}
}
