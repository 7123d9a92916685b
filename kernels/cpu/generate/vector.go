package main

import (
	"fmt"
	"math"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The kernels of this file are for AVX2 only.
const (
	vectorSize  = 8
	vectorBytes = vectorSize * floatBytes

	lessThan = 1 // a predicate of VCMPPS
)

// instruction takes two sources and a destination.
type instruction func(y, x, to operand.Op)

func add(y, x, to operand.Op)     { asm.VADDPS(y, x, to) }
func largest(y, x, to operand.Op) { asm.VMAXPS(y, x, to) }
func or(y, x, to operand.Op)      { asm.VORPS(y, x, to) }

// fold combines the lanes of v into the first.
func fold(v reg.VecVirtual, combine instruction) reg.Register {
	x, other := v.AsX(), asm.XMM()
	asm.VEXTRACTF128(operand.U8(1), v, other)
	combine(other, x, x)
	asm.VMOVHLPS(x, x, other)
	combine(other, x, x)
	asm.VMOVSHDUP(x, other)
	combine(other, x, x)
	return x
}

// leaveWith returns a lane that fold gave.
func leaveWith(result reg.Register) {
	asm.VZEROUPPER()
	asm.Store(result, asm.ReturnIndex(0))
	asm.RET()
}

// eachVector calls body for the byte offsets of step elements at a time, and advances the pointers past them.
func eachVector(count reg.Register, step int, pointers []operand.Mem, body func(offset int)) {
	countDown(count, step, func() {
		for offset := 0; offset < step*floatBytes; offset += vectorBytes {
			body(offset)
		}
		for _, p := range pointers {
			advance(p, step*floatBytes)
		}
	})
}

func peak() {
	function("peak", "func(x []float32) float32")
	x, left := pointer("x"), length("x")
	best, bad := load(floatConstant("minusInfinity", float32(math.Inf(-1)))), zero()
	take := func(step int, read func(operand.Mem) reg.VecVirtual) {
		whileLeft(left, step, func() {
			v := read(x)
			asm.VMAXPS(v, best, best)
			asm.VSUBPS(v, v, v) // no bits if it is finite, or else a NaN's
			asm.VORPS(v, bad, bad)
			advance(x, step*floatBytes)
		})
	}
	take(vectorSize, load)
	take(1, broadcast)
	result := fold(best, largest)
	or(fold(bad, or), result, result)
	leaveWith(result)
}

// exponential returns e^x for x ≤ 0, within 3e-7 of its size. Where that would be subnormal, which is slow on
// many processors, it returns 0.
//
// With n the integer nearest x / ln 2, it is 2^n × e^r, and r is small enough for seven terms of the series.
func exponential(x reg.VecVirtual) reg.VecVirtual {
	const (
		// Adding this rounds to an integer, and leaves that plus the exponent's bias in the lowest bits.
		rounder = 0x1.8p23 + 127
		// ln2High has so few bits that its product with n is exact.
		ln2High = 0x1.62ep-1
		degree  = 6
	)
	tiny, power, n := asm.YMM(), load(floatConstant("rounder", rounder)), asm.YMM()
	asm.VCMPPS(operand.U8(lessThan), floatConstant("lowestExponent", -87), x, tiny)
	asm.VFMADD231PS(floatConstant("log2E", math.Log2E), x, power)
	asm.VSUBPS(floatConstant("rounder", rounder), power, n)
	asm.VPSLLD(operand.U8(23), power, power)
	asm.VFNMADD231PS(floatConstant("ln2High", ln2High), n, x)
	asm.VFNMADD231PS(floatConstant("ln2Low", math.Ln2-ln2High), n, x)

	term := func(i int) operand.Mem {
		return floatConstant(fmt.Sprintf("term%d", i), float32(1/math.Gamma(float64(i+1))))
	}
	sum := load(term(degree))
	for i := degree - 1; i >= 0; i-- {
		asm.VFMADD213PS(term(i), x, sum)
	}
	asm.VMULPS(power, sum, sum)
	asm.VANDNPS(sum, tiny, sum)
	return sum
}

func exp() {
	function("exp", "func(x []float32, peak, scale float32) float32")
	x, peak, scale, sum := pointer("x"), float("peak"), float("scale"), zero()
	eachVector(length("x"), vectorSize, []operand.Mem{x}, func(offset int) {
		v := load(x.Offset(offset))
		asm.VSUBPS(peak, v, v)
		asm.VMULPS(scale, v, v)
		v = exponential(v)
		asm.VMOVUPS(v, x.Offset(offset))
		asm.VADDPS(v, sum, sum)
	})
	leaveWith(fold(sum, add))
}

// gate takes the sigmoid from e = exp(−|g|), which cannot overflow: it is e / (1 + e) below 0, and 1 / (1 + e) above.
func gate() {
	function("gate", "func(out, sums []float32, stride int)")
	out, sums, stride, one := pointer("out"), pointer("sums"), inBytes("stride"), load(floatConstant("one", 1))
	countDown(length("sums"), stripWidth, func() {
		for offset := 0; offset < halfWidth*floatBytes; offset += vectorBytes {
			g, e, y := load(sums.Offset(offset)), asm.YMM(), asm.YMM()
			asm.VORPS(constant("signs", 1<<31), g, e)
			e = exponential(e)
			asm.VBLENDVPS(g, e, one, y)
			asm.VADDPS(one, e, e)
			asm.VMULPS(g, y, y)
			asm.VDIVPS(e, y, y)
			asm.VMULPS(sums.Offset(halfWidth*floatBytes+offset), y, y)
			asm.VMOVUPS(y, out.Offset(offset))
		}
		advance(sums, stripWidth*floatBytes)
		asm.ADDQ(stride, out.Base)
	})
	leave()
}

func blend() {
	function("blend", "func(x, y []float32, a, b float32)")
	x, y, a, b := pointer("x"), pointer("y"), float("a"), float("b")
	eachVector(length("x"), halfWidth, []operand.Mem{x, y}, func(offset int) {
		v := asm.YMM()
		asm.VMULPS(x.Offset(offset), a, v)
		asm.VFMADD231PS(y.Offset(offset), b, v)
		asm.VMOVUPS(v, x.Offset(offset))
	})
	leave()
}

func squares() {
	function("squares", "func(x []float32) float32")
	x, sums := pointer("x"), [...]reg.VecVirtual{zero(), zero()}
	eachVector(length("x"), halfWidth, []operand.Mem{x}, func(offset int) {
		v := load(x.Offset(offset))
		asm.VFMADD231PS(v, v, sums[offset/vectorBytes])
	})
	asm.VADDPS(sums[1], sums[0], sums[0])
	leaveWith(fold(sums[0], add))
}

func weigh() {
	function("weigh", "func(out, x, weight []float32, scale float32)")
	out, x, weight, scale := pointer("out"), pointer("x"), pointer("weight"), float("scale")
	eachVector(length("x"), halfWidth, []operand.Mem{out, x, weight}, func(offset int) {
		v := asm.YMM()
		asm.VMULPS(x.Offset(offset), scale, v)
		asm.VMULPS(weight.Offset(offset), v, v)
		asm.VMOVUPS(v, out.Offset(offset))
	})
	leave()
}
