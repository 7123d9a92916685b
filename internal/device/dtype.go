package device

import (
	"math"
	"unsafe"
)

// DType is an element type. Everything is little-endian.
type DType uint8

// The element types.
const (
	F32  DType = iota + 1
	F16        // IEEE binary16
	BF16       // the upper half of an F32
	FP8        // e4m3 without infinities; the largest value is 448
	FP4        // e2m1: a sign, then 0, ½, 1, 1½, 2, 3, 4 or 6
)

// LargestFP8 is where FP8 saturates.
const LargestFP8 = 448

// Size is the number of whole bytes in one element.
func (t DType) Size() int {
	switch t {
	case F32:
		return 4
	case F16, BF16:
		return 2
	case FP8:
		return 1
	}
	return 0
}

func (t DType) String() string {
	switch t {
	case F32:
		return "f32"
	case F16:
		return "f16"
	case BF16:
		return "bf16"
	case FP8:
		return "fp8_e4m3"
	case FP4:
		return "mxfp4"
	}
	return "unknown"
}

// ToFP8 rounds to nearest even and saturates.
func ToFP8(x float32) byte {
	bits := math.Float32bits(x)
	sign, bits := byte(bits>>24)&0x80, bits&^(1<<31)
	switch size := math.Float32frombits(bits); {
	case size < 0x1p-6:
		// Floats near 2^14 are as far apart as FP8's subnormals, so the sum does the rounding.
		return sign | byte(math.Float32bits(size+0x1p14))
	case size < LargestFP8:
		const dropped, bias = 23 - 3, 127 - 7
		bits += 1<<(dropped-1) - 1 + bits>>dropped&1
		return sign | byte(bits>>dropped-bias<<3)
	case size >= LargestFP8:
		return sign | 0x7e
	}
	return sign | 0x7f
}

// Bytes views s as bytes, for Write and Read.
func Bytes[T int32 | uint32 | uint16 | float32 | Edit | Ranked | Choice](s []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(element)))
}
