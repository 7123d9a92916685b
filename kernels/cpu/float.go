package cpu

import (
	"encoding/binary"
	"math"
	"sync"

	"github.com/x448/float16"

	"hunch/internal/device"
)

var (
	nan      = float32(math.NaN())
	infinity = float32(math.Inf(1))
)

// fp8Scale is the factor by which kernels read FP8 too small: moving its bits into an F16 leaves the exponent's bias
// 8 too large. Attention and products make up for it once a sum rather than once an element.
const fp8Scale = 256

// f16Values is indexed by bit pattern.
var f16Values = sync.OnceValue(func() *[1 << 16]float32 {
	values := new([1 << 16]float32)
	for bits := range values {
		values[bits] = float16.Frombits(uint16(bits)).Float32()
	}
	return values
})

// fp8Values is indexed by bit pattern, and divided by fp8Scale.
var fp8Values = func() (values [1 << 8]float32) {
	for bits := range values {
		values[bits] = float16.Frombits(uint16(bits&0x80<<8 | bits&0x7f<<7)).Float32()
	}
	values[0x7f], values[0xff] = nan, nan
	return values
}()

func fromBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

// floatAt reads element i of weights or scales.
func floatAt(t device.DType, data []byte, i int) float32 {
	if t == device.F32 {
		return math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
	}
	bits := binary.LittleEndian.Uint16(data[2*i:])
	if t == device.BF16 {
		return fromBF16(bits)
	}
	return float16.Frombits(bits).Float32()
}

// toF16 rounds to nearest even and saturates.
func toF16(x float32) uint16 {
	const largest = 65504
	return float16.Fromfloat32(max(-largest, min(x, largest))).Bits()
}
