package main

import (
	"math"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// instructionSet is what the kernels may use. Products take their terms in the same order in each.
type instructionSet struct {
	name      string
	lanes     int // floats in a vector
	registers int
}

var (
	avx2   = instructionSet{"AVX2", 8, 16} // with FMA and F16C
	avx512 = instructionSet{"AVX512", 16, 32}

	target = avx2
)

type vectorPair [2]reg.VecVirtual

func vector() reg.VecVirtual {
	if target == avx512 {
		return asm.ZMM()
	}
	return asm.YMM()
}

func load(from operand.Mem) reg.VecVirtual {
	v := vector()
	asm.VMOVUPS(from, v)
	return v
}

func broadcast(from operand.Mem) reg.VecVirtual {
	v := vector()
	asm.VBROADCASTSS(from, v)
	return v
}

func zero() reg.VecVirtual {
	v := vector()
	asm.VXORPS(v, v, v)
	return v
}

func and(y, x, to operand.Op) {
	if target == avx512 {
		asm.VPANDD(y, x, to)
	} else {
		asm.VPAND(y, x, to)
	}
}

func xor(y, x, to operand.Op) {
	if target == avx512 {
		asm.VPXORD(y, x, to)
	} else {
		asm.VPXOR(y, x, to)
	}
}

// held moves a constant that a loop needs to a register, if there are some to spare.
func held(constant operand.Mem) operand.Op {
	if target == avx512 {
		return load(constant)
	}
	return constant
}

var constants = map[string]operand.Mem{}

// constant returns a vector in memory that repeats the given words.
func constant(name string, words ...uint32) operand.Mem {
	if _, ok := constants[name]; !ok {
		constants[name] = asm.GLOBL(name, asm.RODATA|asm.NOPTR)
		for i := range target.lanes {
			asm.DATA(i*floatBytes, operand.U32(words[i%len(words)]))
		}
	}
	return constants[name]
}

func floatConstant(name string, value float32) operand.Mem {
	return constant(name, math.Float32bits(value))
}
