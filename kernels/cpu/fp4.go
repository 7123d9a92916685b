package cpu

import (
	"math"

	"hunch/internal/device"
)

// fp4GroupBytes are an exponent for each column, and the group's quads.
const fp4GroupBytes = stripWidth + device.FP4Group/quadDepth*quadBytes

var fp4Values = [16]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}

// packFP4 copies one output.
func packFP4(strip []byte, column int, part *device.HostMatrix, output int) {
	const pairs = device.FP4Group / 2
	groups := part.In / device.FP4Group
	offset, shift := quadPlace(column)
	for g, exponent := range part.Scales[output*groups:][:groups] {
		group := strip[g*fp4GroupBytes:]
		group[column] = exponent
		for i, pair := range part.Weights[(output*groups+g)*pairs:][:pairs] {
			to := group[stripWidth+i/2*quadBytes+offset+i%2*2:]
			to[0] |= pair & 15 << shift
			to[1] |= pair >> 4 << shift
		}
	}
}

// expandFP4 is expand for whole groups of an FP4 strip.
func (k *kernels) expandFP4(to []float32, strip []byte, input int) {
	const floats = device.FP4Group * stripWidth
	for i := range len(to) / floats {
		group := strip[(input/device.FP4Group+i)*fp4GroupBytes:]
		k.widenFP4(to[i*floats:][:floats], group, group[stripWidth:])
	}
}

func widenFP4Go(to []float32, header, quads []byte) {
	for column, exponent := range header[:stripWidth] {
		offset, shift := quadPlace(column)
		scale := math.Float32frombits(uint32(exponent) << 23)
		for quad := range len(to) / (quadDepth * stripWidth) {
			out := to[quad*quadDepth*stripWidth+column:]
			for input, pair := range (*[quadDepth]byte)(quads[quad*quadBytes+offset:]) {
				out[input*stripWidth] = fp4Values[pair>>shift&15] * scale
			}
		}
	}
}
