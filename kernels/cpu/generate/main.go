// Command generate writes the CPU back end's AVX2 kernels. It is a module of its own so that Hunch does not depend on
// avo. Run it with go generate ./kernels/cpu.
//
// The contract of each kernel is the field of the same name in the back end's kernels struct.
package main

import (
	"fmt"
	"math"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These repeat the back end's layouts. Its tests fail if the two differ.
const (
	stripWidth  = 32
	chunkDepth  = 256
	tileRows    = 6
	tileTokens  = 16
	spanTokens  = 256
	quadDepth   = 4
	quadBytes   = 64
	scalesBytes = 128
	headerBytes = scalesBytes + quadBytes
)

const (
	floatBytes  = 4
	vectorSize  = 8
	vectorBytes = vectorSize * floatBytes
	lineBytes   = 64
)

func main() {
	asm.ConstraintExpr("!purego")
	for _, f := range []format{f32, f16, bf16} {
		dense(f)
	}
	int4()
	dequantise()
	for _, f := range []format{f16, fp8} {
		score(f)
		mix(f)
	}
	peak()
	exp()
	gate()
	blend()
	squares()
	weigh()
	asm.Generate()
}

// function starts a kernel, which ends with leave.
func function(name, signature string) {
	asm.TEXT(name+"AVX2", asm.NOSPLIT, signature)
	asm.Pragma("noescape")
	labels = 0
}

// leave spares the SSE code of the Go compiler a penalty for dirty upper halves.
func leave() {
	asm.VZEROUPPER()
	asm.RET()
}

func pointer(slice string) operand.Mem {
	return operand.Mem{Base: asm.Load(asm.Param(slice).Base(), asm.GP64())}
}

func length(slice string) reg.Register { return asm.Load(asm.Param(slice).Len(), asm.GP64()) }

func integer(name string) reg.Register { return asm.Load(asm.Param(name), asm.GP64()) }

// float returns a parameter in every lane.
func float(name string) reg.VecVirtual {
	v := asm.YMM()
	asm.VBROADCASTSS(address(name), v)
	return v
}

func address(parameter string) operand.Mem {
	resolved, err := asm.Param(parameter).Resolve()
	if err != nil {
		panic(err)
	}
	return resolved.Addr
}

func load(from operand.Mem) reg.VecVirtual {
	v := asm.YMM()
	asm.VMOVUPS(from, v)
	return v
}

func zero() reg.VecVirtual {
	v := asm.YMM()
	asm.VXORPS(v, v, v)
	return v
}

func duplicate(r reg.Register) reg.Register {
	to := asm.GP64()
	asm.MOVQ(r, to)
	return to
}

// cursor returns a copy of a pointer that can advance on its own.
func cursor(m operand.Mem) operand.Mem {
	to := asm.GP64()
	asm.LEAQ(m, to)
	return operand.Mem{Base: to}
}

func immediate(n int) operand.Op { return operand.I32(n) }

func advance(m operand.Mem, bytes int) { asm.ADDQ(immediate(bytes), m.Base) }

var labels int

func newLabel(name string) string {
	labels++
	return fmt.Sprintf("%s%d", name, labels)
}

// countDown runs body, and again for as long as taking step from count leaves it positive.
func countDown(count reg.Register, step int, body func()) {
	loop := newLabel("loop")
	asm.Label(loop)
	body()
	asm.SUBQ(immediate(step), count)
	asm.JG(operand.LabelRef(loop))
}

// byRows ends a kernel with one body for each value of its parameter rows.
func byRows(most int, body func(rows int)) {
	for rows := most; rows >= 1; rows-- {
		next := newLabel("fewer")
		if rows > 1 {
			asm.CMPQ(address("rows"), immediate(rows))
			asm.JNE(operand.LabelRef(next))
		}
		asm.Commentf("rows = %d", rows)
		body(rows)
		leave()
		if rows > 1 {
			asm.Label(next)
		}
	}
}

var constants = map[string]operand.Mem{}

// constant returns a vector in memory that repeats the given words.
func constant(name string, words ...uint32) operand.Mem {
	if _, ok := constants[name]; !ok {
		constants[name] = asm.GLOBL(name, asm.RODATA|asm.NOPTR)
		for i := range vectorSize {
			asm.DATA(i*floatBytes, operand.U32(words[i%len(words)]))
		}
	}
	return constants[name]
}

func floatConstant(name string, value float32) operand.Mem {
	return constant(name, math.Float32bits(value))
}
