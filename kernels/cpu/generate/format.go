package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// format is an element type that products read.
type format struct {
	name string
	size int
	// columnBytes is the distance between neighbouring columns.
	columnBytes int
	// prepare comes before the loop in which its result is used.
	prepare func() widener
}

// widener reads two vectors, given where each begins.
type widener func(from [2]operand.Mem) vectorPair

// row returns the reader of one row of weights.
func (f format) row(widen widener, first operand.Mem) func(columns [2]int) vectorPair {
	return func(columns [2]int) vectorPair {
		return widen([2]operand.Mem{first.Offset(columns[0] * f.columnBytes), first.Offset(columns[1] * f.columnBytes)})
	}
}

func singly(widen func(from operand.Mem) reg.VecVirtual) widener {
	return func(from [2]operand.Mem) vectorPair { return vectorPair{widen(from[0]), widen(from[1])} }
}

func fromF16(halves operand.Op) reg.VecVirtual {
	v := vector()
	asm.VCVTPH2PS(halves, v)
	return v
}

var f32 = format{"F32", 4, 4, func() widener { return singly(load) }}

var f16 = format{"F16", 2, 2, func() widener {
	return singly(func(from operand.Mem) reg.VecVirtual { return fromF16(from) })
}}

// bf16 has columns c and c + 16 in one word, so it reads only such pairs.
var bf16 = format{"BF16", 2, 4, func() widener {
	upperHalves := held(constant("upperHalves", 0xffff0000))
	return func(from [2]operand.Mem) vectorPair {
		low, high := vector(), load(from[0])
		asm.VPSLLD(operand.U8(16), high, low)
		and(upperHalves, high, high)
		return vectorPair{low, high}
	}
}}

// fp8 is read 16 elements at a time, so AVX2 takes only neighbouring vectors.
var fp8 = format{"FP8", 1, 1, func() widener {
	if target == avx512 {
		return singly(func(from operand.Mem) reg.VecVirtual { return fromF16(fp8AsF16(from)) })
	}
	return func(from [2]operand.Mem) vectorPair {
		halves := fp8AsF16(from[0])
		low := fromF16(halves.AsX())
		asm.VEXTRACTI128(operand.U8(1), halves, halves.AsX())
		return vectorPair{low, fromF16(halves.AsX())}
	}
}}

// fp8AsF16 moves the bits of 16 elements into F16, where they are 256 times too small.
func fp8AsF16(from operand.Mem) reg.VecVirtual {
	halves, carries := asm.YMM(), asm.YMM()
	asm.VPMOVSXBW(from, halves)
	asm.VPSLLW(operand.U8(7), halves, halves)
	// The exponent's top bit is now a copy of the sign. It must be 0, or 1 for a NaN: the one value in which adding a
	// unit in the last place carries that far.
	asm.VPADDW(constant("fp8Units", 0x00800080), halves, carries)
	and(constant("topExponentBits", 0x40004000), carries, carries)
	xor(carries, halves, halves)
	return halves
}
