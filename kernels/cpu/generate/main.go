// Command generate writes the CPU back end's assembly. It is a module of its own so that Hunch does not depend on
// avo. Run it with go generate ./kernels/cpu.
//
// The contract of each kernel is the field of the same name in the back end's kernels struct.
package main

import (
	"flag"
	"fmt"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These repeat the back end's layouts. Its tests fail if the two differ.
const (
	stripWidth  = 32
	tileRows    = 6
	tileTokens  = 16
	spanTokens  = 256
	tilesAhead  = 2
	quadDepth   = 4
	quadBytes   = 64
	scalesBytes = 128
	headerBytes = scalesBytes + quadBytes
)

const (
	floatBytes = 4
	lineBytes  = 64
)

func main() {
	wide := flag.Bool("avx512", false, "write the AVX-512 kernels, not those for AVX2")
	flag.Parse()
	if *wide {
		target = avx512
	}
	asm.ConstraintExpr("!purego")
	for _, f := range []format{f32, f16, bf16, fp8} {
		dense(f)
	}
	fourBits("int4", false)
	fourBits("fp4", true)
	dequantise("dequantise", false)
	dequantise("widenFP4", true)
	for _, f := range []format{f16, fp8} {
		score(f)
		mix(f)
	}
	if !*wide { // these take too little of a step to need a second version
		peak()
		exp()
		gate()
		blend()
		squares()
		weigh()
		rotate()
		narrow(f16, storeF16)
		narrow(fp8, storeFP8)
	}
	asm.Generate()
}

// function starts a kernel, which ends with leave.
func function(name, signature string) {
	asm.TEXT(name+target.name, asm.NOSPLIT, signature)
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
	return broadcast(address(name))
}

func address(parameter string) operand.Mem {
	resolved, err := asm.Param(parameter).Resolve()
	if err != nil {
		panic(err)
	}
	return resolved.Addr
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

// whileLeft runs body, and takes step from count, for as long as that much is left.
func whileLeft(count reg.Register, step int, body func()) {
	loop, done := newLabel("loop"), newLabel("done")
	asm.Label(loop)
	asm.CMPQ(count, immediate(step))
	asm.JL(operand.LabelRef(done))
	body()
	asm.SUBQ(immediate(step), count)
	asm.JMP(operand.LabelRef(loop))
	asm.Label(done)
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

func atMost(n reg.Register, limit int) reg.Register {
	least := asm.GP64()
	asm.MOVQ(immediate(limit), least)
	asm.CMPQ(n, least)
	asm.CMOVQLT(n, least)
	return least
}
