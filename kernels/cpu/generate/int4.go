package main

import (
	"fmt"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	// int4Rows rows leave registers to unpack in. More rows share weights that dequantise has written out.
	int4Rows = 2
	// int4Ahead bytes of a strip take longer to multiply than memory takes to answer.
	int4Ahead = 2048

	stripVectors = stripWidth / vectorSize
)

// group is the header of an int4 group, made ready for unpack.
type group struct {
	scales [stripVectors]reg.VecVirtual
	zeros  operand.Mem // [stripVectors] vectors with one zero in each byte
}

// newGroup keeps the zeros in the frame, for want of registers.
func newGroup(header, frame operand.Mem) group {
	g := group{zeros: frame}
	for i := range g.scales {
		g.scales[i] = load(header.Offset(i * vectorBytes))
		asm.VMULPS(floatConstant("fromTopByte", 0x1p-24), g.scales[i], g.scales[i])
		asm.VMOVDQU(nibbles(header.Offset(scalesBytes), i), g.zeros.Offset(i*vectorBytes))
	}
	return g
}

// nibbles returns one vector of a quad: each word is a column, and each of its bytes an input.
func nibbles(quad operand.Mem, vector int) reg.VecVirtual {
	v := load(quad.Offset(vector / 2 * vectorBytes))
	if vector%2 == 1 {
		asm.VPSRLD(operand.U8(4), v, v)
	}
	asm.VPAND(constant("lowNibbles", 0x0f0f0f0f), v, v)
	return v
}

// unpack hands each vector of a quad's weights to use. A column's inputs come in order.
func (g group) unpack(quad operand.Mem, use func(input, vector int, weights reg.VecVirtual)) {
	for first := 0; first < stripVectors; first += 2 {
		var levels [2]reg.VecVirtual
		for i := range levels {
			levels[i] = nibbles(quad, first+i)
			asm.VPSUBB(g.zeros.Offset((first+i)*vectorBytes), levels[i], levels[i])
		}
		for input := range quadDepth {
			for i := range levels {
				weights := topByte(levels[i], input)
				asm.VCVTDQ2PS(weights, weights)
				asm.VMULPS(g.scales[first+i], weights, weights)
				use(input, first+i, weights)
			}
		}
	}
}

// topByte moves one byte of each word to the top and clears the rest. Unlike a move to the bottom it keeps the sign.
func topByte(words reg.VecVirtual, index int) reg.VecVirtual {
	to := asm.YMM()
	switch index {
	case 0:
		asm.VPSLLD(operand.U8(24), words, to)
	case 3:
		asm.VPAND(constant("topBytes", 0xff000000), words, to)
	default:
		var order [4]uint32
		for word := range order {
			order[word] = uint32(4*word+index)<<24 | 0x808080 // 0x80 selects 0
		}
		asm.VPSHUFB(constant(fmt.Sprintf("byte%dToTop", index), order[:]...), words, to)
	}
	return to
}

func int4() {
	function("int4", "func(sums, x []float32, strip []byte, rows, groups, group int)")
	frame := alignedFrame(stripVectors * vectorBytes)
	byRows(int4Rows, func(rows int) {
		sums, strip := fixedStride(pointer("sums"), stripWidth), pointer("strip")
		groups, stride := integer("groups"), inBytes("group")
		asm.IMULQ(groups, stride)
		t, x := loadTile(sums, rows, stripWidth), newStrided(pointer("x"), stride, rows)
		countDown(groups, 1, func() {
			prefetch(strip.Offset(int4Ahead), headerBytes)
			g := newGroup(strip, frame)
			advance(strip, headerBytes)
			countDown(integer("group"), quadDepth, func() {
				prefetch(strip.Offset(int4Ahead), quadBytes)
				g.multiply(t, x, strip)
				x.advance(quadDepth)
				advance(strip, quadBytes)
			})
		})
		t.store(sums)
	})
}

// multiply adds the terms of one quad to t.
func (g group) multiply(t tile, x strided, quad operand.Mem) {
	// With one row there is room to broadcast each input once, rather than for each vector.
	var kept [quadDepth]reg.VecVirtual
	g.unpack(quad, func(input, vector int, weights reg.VecVirtual) {
		for row := range t {
			if kept[input] == nil || len(t) > 1 {
				kept[input] = asm.YMM()
				asm.VBROADCASTSS(x.at(row, input), kept[input])
			}
			asm.VFMADD231PS(weights, kept[input], t[row][vector])
		}
	})
}

func dequantise() {
	function("dequantise", "func(to []float32, header, quads []byte)")
	g := newGroup(pointer("header"), alignedFrame(stripVectors*vectorBytes))
	to, quads := pointer("to"), pointer("quads")
	countDown(length("to"), quadDepth*stripWidth, func() {
		prefetch(quads.Offset(int4Ahead), quadBytes)
		g.unpack(quads, func(input, vector int, weights reg.VecVirtual) {
			asm.VMOVUPS(weights, fixedStride(to, stripWidth)(input, vector*vectorSize))
		})
		advance(to, quadDepth*stripWidth*floatBytes)
		advance(quads, quadBytes)
	})
	leave()
}

// alignedFrame returns stack memory in which no vector straddles two cache lines.
func alignedFrame(bytes int) operand.Mem {
	frame := cursor(asm.AllocLocal(bytes + vectorBytes).Offset(vectorBytes - 1))
	asm.ANDQ(immediate(-vectorBytes), frame.Base)
	return frame
}
