package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The kernels of this file take a head to the cache. They are for AVX2 only.

func rotate() {
	function("rotate", "func(x, rotation []float32)")
	x, rotation, half := pointer("x"), pointer("rotation"), length("x")
	asm.SHRQ(operand.U8(1), half)
	second := func(first operand.Mem) operand.Mem { return first.Idx(half, floatBytes) }
	countDown(length("x"), 2*vectorSize, func() {
		a, b, cos, sin := load(x), load(second(x)), load(rotation), load(second(rotation))
		low, high := vector(), vector()
		asm.VMULPS(cos, a, low)
		asm.VFNMADD231PS(sin, b, low)
		asm.VMULPS(cos, b, high)
		asm.VFMADD231PS(sin, a, high)
		asm.VMOVUPS(low, x)
		asm.VMOVUPS(high, second(x))
		advance(x, vectorBytes)
		advance(rotation, vectorBytes)
	})
	leave()
}

func narrow(f format, store func(v reg.VecVirtual, to operand.Mem)) {
	function("narrow"+f.name, "func(to []byte, x []float32)")
	to, x := pointer("to"), pointer("x")
	countDown(length("x"), vectorSize, func() {
		store(load(x), to)
		advance(x, vectorBytes)
		advance(to, vectorSize*f.size)
	})
	leave()
}

// saturate splits v into its sign bit and a size of at most limit. A NaN stays one.
func saturate(v reg.VecVirtual, limit operand.Mem) (sign, size reg.VecVirtual) {
	sign, size = vector(), load(limit)
	asm.VANDPS(constant("signs", 1<<31), v, sign)
	asm.VXORPS(sign, v, v)
	asm.VMINPS(v, size, size) // gives its first operand if either is NaN
	return sign, size
}

func storeF16(v reg.VecVirtual, to operand.Mem) {
	const nearestEven = 0
	sign, size := saturate(v, floatConstant("largestF16", 65504))
	asm.VORPS(sign, size, size)
	asm.VCVTPS2PH(operand.U8(nearestEven), size, to)
}

// storeFP8 follows device.ToFP8.
func storeFP8(v reg.VecVirtual, to operand.Mem) {
	const dropped, bias = 23 - 3, 127 - 7
	sign, size := saturate(v, floatConstant("largestFP8", 448))
	code, subnormal, small := vector(), vector(), vector()
	asm.VPSRLD(operand.U8(dropped), size, code)
	asm.VPAND(constant("lowestBits", 1), code, code)
	asm.VPADDD(size, code, code)
	asm.VPADDD(constant("underHalf", 1<<(dropped-1)-1), code, code)
	asm.VPSRLD(operand.U8(dropped), code, code)
	asm.VPSUBD(constant("fp8Bias", bias<<3), code, code)
	asm.VPMINSD(constant("fp8NaN", 0x7f), code, code)

	asm.VADDPS(floatConstant("subnormalRounder", 0x1p14), size, subnormal)
	asm.VCMPPS(operand.U8(lessThan), floatConstant("leastNormalFP8", 0x1p-6), size, small)
	asm.VBLENDVPS(small, subnormal, code, code)
	asm.VPSRLD(operand.U8(24), sign, sign)
	asm.VPOR(sign, code, code)

	asm.VPSHUFB(constant("lowestBytes", 0x0c080400), code, code)
	asm.VEXTRACTI128(operand.U8(1), code, sign.AsX())
	asm.VPUNPCKLDQ(sign.AsX(), code.AsX(), code.AsX())
	asm.VMOVQ(code.AsX(), to)
}
