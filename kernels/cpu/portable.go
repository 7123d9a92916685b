package cpu

import (
	"math"

	"hunch/internal/device"
)

// portable runs everywhere. Its results differ from those of other kernels by rounding.
var portable = kernels{
	name:       "portable",
	dense:      [...]denseKernel{device.F32: denseGo, device.FP8: nil},
	dequantise: dequantiseGo,
	widenFP4:   widenFP4Go,
	score:      [...]scoreKernel{device.F16: scoreGo(device.F16), device.FP8: scoreGo(device.FP8)},
	mix:        [...]mixKernel{device.F16: mixGo(device.F16), device.FP8: mixGo(device.FP8)},
	peak:       peakGo,
	exp:        expGo,
	gate:       gateGo,
	blend:      blendGo,
	squares:    squaresGo,
	weigh:      weighGo,
	rotate:     rotateGo,
	narrow:     [...]narrowKernel{device.F16: narrowF16Go, device.FP8: narrowFP8Go},
}

// addProduct adds x times weights [len(x), len(sums)] to sums, eight at a time so that they stay in registers.
func addProduct(sums, x, weights []float32) {
	for column := 0; column < len(sums); column += vectorSize {
		s := (*[vectorSize]float32)(sums[column:])
		s0, s1, s2, s3, s4, s5, s6, s7 := s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]
		at := column
		for _, v := range x {
			w := weights[at : at+vectorSize : at+vectorSize]
			s0, s1, s2, s3 = s0+v*w[0], s1+v*w[1], s2+v*w[2], s3+v*w[3]
			s4, s5, s6, s7 = s4+v*w[4], s5+v*w[5], s6+v*w[6], s7+v*w[7]
			at += len(sums)
		}
		*s = [...]float32{s0, s1, s2, s3, s4, s5, s6, s7}
	}
}

// widen fills to from elements of 16 or 8 bits, laid out as in a strip or a tile.
func widen(to []float32, from []byte, t device.DType) {
	switch t {
	case device.FP8:
		for i, bits := range from[:len(to)] {
			to[i] = fp8Values[bits]
		}
	case device.F16:
		values := f16Values()
		for i, bits := range view[uint16](from)[:len(to)] {
			to[i] = values[bits]
		}
	default:
		for at := 0; at < len(to); at += stripWidth {
			input, pairs := (*[stripWidth]float32)(to[at:]), (*[stripWidth]uint16)(view[uint16](from)[at:])
			for i := range halfWidth {
				input[i], input[i+halfWidth] = fromBF16(pairs[2*i]), fromBF16(pairs[2*i+1])
			}
		}
	}
}

func denseGo(sums, x []float32, weights []byte, rows, stride, depth int) {
	for row := range rows {
		addProduct(sums[row*stripWidth:][:stripWidth], x[row*stride:][:depth], view[float32](weights))
	}
}

func dequantiseGo(to []float32, header, quads []byte) {
	for column, scale := range view[float32](header)[:stripWidth] {
		offset, shift := quadPlace(column)
		zero := int(header[scalesBytes+offset] >> shift & 15)
		var levels [16]float32
		for nibble := range levels {
			levels[nibble] = float32(nibble-zero) * scale
		}
		for quad := range len(to) / (quadDepth * stripWidth) {
			out := to[quad*quadDepth*stripWidth+column:]
			for input, pair := range (*[quadDepth]byte)(quads[quad*quadBytes+offset:]) {
				out[input*stripWidth] = levels[pair>>(shift&4)&15]
			}
		}
	}
}

// widenedFloats are a tile of heads 128 wide. Wider ones go in pieces, so that no call clears a larger frame.
const widenedFloats = 128 * device.TileTokens

func scoreGo(t device.DType) scoreKernel {
	return func(scores, queries []float32, arena []byte, tiles []int, rows, size int) {
		var keys [widenedFloats]float32
		for i, tile := range tiles {
			for first := 0; first < size; first += len(keys) / device.TileTokens {
				depth := min(len(keys)/device.TileTokens, size-first)
				widen(keys[:depth*device.TileTokens], arena[tile+first*device.TileTokens*t.Size():], t)
				for row := range rows {
					sums := scores[row*spanTokens+i*device.TileTokens:][:device.TileTokens]
					if first == 0 {
						clear(sums)
					}
					addProduct(sums, queries[row*size+first:][:depth], keys[:])
				}
			}
		}
	}
}

func mixGo(t device.DType) mixKernel {
	return func(sums, weights []float32, arena []byte, tiles []int, rows, size, tokens int) {
		var values [widenedFloats]float32
		for first, step := 0, min(device.TileTokens, len(values)/size); first < tokens; first += step {
			count, tile := min(step, tokens-first), arena[tiles[first/device.TileTokens]:]
			widen(values[:count*size], tile[first%device.TileTokens*size*t.Size():], t)
			for row := range rows {
				addProduct(sums[row*size:][:size], weights[row*spanTokens+first:][:count], values[:])
			}
		}
	}
}

func peakGo(x []float32) float32 {
	peak := -infinity
	for _, v := range x {
		if v-v != 0 {
			return nan
		}
		if v > peak {
			peak = v
		}
	}
	return peak
}

func exp32(x float32) float32 { return float32(math.Exp(float64(x))) }

func expGo(x []float32, peak, scale float32) (sum float32) {
	for i, v := range x {
		x[i] = exp32((v - peak) * scale)
		sum += x[i]
	}
	return sum
}

func gateGo(out, sums []float32, stride int) {
	for row := range len(sums) / stripWidth {
		s := sums[row*stripWidth:]
		for i, gate := range s[:halfWidth] {
			out[row*stride+i] = gate / (1 + exp32(-gate)) * s[halfWidth+i]
		}
	}
}

func blendGo(x, y []float32, a, b float32) {
	for i, v := range y[:len(x)] {
		x[i] = a*x[i] + b*v
	}
}

func squaresGo(x []float32) float32 {
	sum := 0.0
	for _, v := range x {
		sum += float64(v) * float64(v)
	}
	return float32(sum)
}

func weighGo(out, x, weight []float32, scale float32) {
	for i, v := range x {
		out[i] = v * scale * weight[i]
	}
}

func rotateGo(x, rotation []float32) {
	half := len(x) / 2
	for i, cos := range rotation[:half] {
		sin, a, b := rotation[half+i], x[i], x[half+i]
		x[i], x[half+i] = a*cos-b*sin, b*cos+a*sin
	}
}

func narrowF16Go(to []byte, x []float32) {
	halves := view[uint16](to)
	for i, v := range x {
		halves[i] = toF16(v)
	}
}

func narrowFP8Go(to []byte, x []float32) {
	for i, v := range x {
		to[i] = device.ToFP8(v)
	}
}
