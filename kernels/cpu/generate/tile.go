package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// pairWidth columns are widened together, into two vectors.
const pairWidth = 2 * vectorSize

// format is an element type that products read.
type format struct {
	name  string
	size  int
	widen func(from operand.Mem, low, high reg.VecVirtual)
}

var f32 = format{"F32", 4, func(from operand.Mem, low, high reg.VecVirtual) {
	asm.VMOVUPS(from, low)
	asm.VMOVUPS(from.Offset(vectorBytes), high)
}}

var f16 = format{"F16", 2, func(from operand.Mem, low, high reg.VecVirtual) {
	asm.VCVTPH2PS(from, low)
	asm.VCVTPH2PS(from.Offset(vectorBytes/2), high)
}}

// bf16 has columns c and c + 8 in one word.
var bf16 = format{"BF16", 2, func(from operand.Mem, low, high reg.VecVirtual) {
	asm.VMOVDQU(from, high)
	asm.VPSLLD(operand.U8(16), high, low)
	asm.VPAND(constant("upperHalves", 0xffff0000), high, high)
}}

// fp8 moves its bits into an F16, where they are 256 times too small.
var fp8 = format{"FP8", 1, func(from operand.Mem, low, high reg.VecVirtual) {
	asm.VPMOVSXBW(from, high)
	asm.VPSLLW(operand.U8(7), high, high)
	// The exponent's top bit is now a copy of the sign. It must be 0, or 1 for a NaN: the one value in which adding a
	// unit in the last place carries that far.
	asm.VPADDW(constant("fp8Units", 0x00800080), high, low)
	asm.VPAND(constant("topExponentBits", 0x40004000), low, low)
	asm.VPXOR(low, high, high)
	asm.VCVTPH2PS(high.AsX(), low)
	asm.VEXTRACTI128(operand.U8(1), high, high.AsX())
	asm.VCVTPH2PS(high.AsX(), high)
}}

// tile is the sums that a product keeps in registers: [rows][vectors].
type tile [][]reg.VecVirtual

// tileWidth is the most columns whose sums leave registers for two vectors of weights and a broadcast input.
func tileWidth(rows int) int {
	if rows <= tileRows/2 {
		return 2 * pairWidth
	}
	return pairWidth
}

func newTile(rows, width int, sum func(row, column int) reg.VecVirtual) tile {
	t := make(tile, rows)
	for row := range t {
		for column := 0; column < width; column += vectorSize {
			t[row] = append(t[row], sum(row, column))
		}
	}
	return t
}

// floats locates the elements of a matrix of F32.
type floats func(row, column int) operand.Mem

func fixedStride(first operand.Mem, stride int) floats {
	return func(row, column int) operand.Mem { return first.Offset((row*stride + column) * floatBytes) }
}

// strided is a matrix whose stride is known only at run time. Addressing reaches three rows from one pointer.
type strided struct {
	triples     []operand.Mem
	strideBytes reg.Register
}

func newStrided(first operand.Mem, strideBytes reg.Register, rows int) strided {
	s := strided{[]operand.Mem{first}, strideBytes}
	if rows > 3 {
		fourth := cursor(first.Idx(strideBytes, 2))
		asm.ADDQ(strideBytes, fourth.Base)
		s.triples = append(s.triples, fourth)
	}
	return s
}

func (s strided) at(row, column int) operand.Mem {
	m := s.triples[row/3].Offset(column * floatBytes)
	if row%3 == 0 {
		return m
	}
	return m.Idx(s.strideBytes, uint8(row%3))
}

func (s strided) advance(columns int) {
	for _, m := range s.triples {
		advance(m, columns*floatBytes)
	}
}

// inBytes returns a parameter that counts floats.
func inBytes(name string) reg.Register {
	n := integer(name)
	asm.SHLQ(operand.U8(2), n)
	return n
}

func loadTile(from floats, rows, width int) tile {
	return newTile(rows, width, func(row, column int) reg.VecVirtual { return load(from(row, column)) })
}

func (t tile) store(to floats) {
	for row := range t {
		for i, sum := range t[row] {
			asm.VMOVUPS(sum, to(row, i*vectorSize))
		}
	}
}

// addTerm adds one column of x times one row of weights.
func (t tile) addTerm(x floats, column int, weights operand.Mem, f format) {
	for pair := range len(t[0]) / 2 {
		low, high := asm.YMM(), asm.YMM()
		f.widen(weights.Offset(pair*pairWidth*f.size), low, high)
		for row := range t {
			input := asm.YMM()
			asm.VBROADCASTSS(x(row, column), input)
			asm.VFMADD231PS(low, input, t[row][2*pair])
			asm.VFMADD231PS(high, input, t[row][2*pair+1])
		}
	}
}

// prefetch asks for some bytes. A prefetch never faults, so they may lie past the end of a matrix or of the arena.
func prefetch(from operand.Mem, bytes int) {
	for offset := 0; offset < bytes; offset += lineBytes {
		asm.PREFETCHT0(from.Offset(offset))
	}
}
