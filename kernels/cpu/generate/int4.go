package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// int4Ahead bytes of a strip take longer to multiply than memory takes to answer.
const int4Ahead = 2048

// int4Rows leave registers to unpack in. More rows share weights that dequantise has written out.
func int4Rows() int {
	if target == avx512 {
		return tileRows
	}
	return 2
}

// unpacker turns quads into weights. Its slices are indexed like stripColumns.
type unpacker struct {
	// fp4 weights have no zeros, and their scales are exponents.
	fp4        bool
	lowNibbles operand.Op
	toTop      [quadDepth]operand.Op // for each input
	// scales and zeros, which has one in each byte, are those of the current group.
	scales, zeros []operand.Op
}

// newUnpacker leaves registers for the sums of some rows.
func newUnpacker(frame operand.Mem, rows int, fp4 bool) *unpacker {
	const cleared = 0x808080 // the three lower bytes of a shuffle's word
	shuffle := func(name string, input uint32) operand.Op {
		first := input<<24 | cleared
		return held(constant(name, first, first+4<<24, first+8<<24, first+12<<24))
	}
	u := &unpacker{fp4: fp4, lowNibbles: held(constant("lowNibbles", 0x0f0f0f0f))}
	u.toTop = [...]operand.Op{
		operand.U8(24), shuffle("secondBytes", 1), shuffle("thirdBytes", 2), held(constant("topBytes", 0xff000000)),
	}
	for i := range stripColumns() {
		var scale, zero operand.Op = vector(), vector()
		if target == avx2 {
			zero = frame.Offset(2 * i * vectorBytes)
		}
		if target == avx2 && rows > 1 {
			scale = frame.Offset((2*i + 1) * vectorBytes)
		}
		u.scales, u.zeros = append(u.scales, scale), append(u.zeros, zero)
	}
	return u
}

// groupFrame is where AVX2 keeps what it has no registers for. No vector in it straddles two cache lines.
func groupFrame() operand.Mem {
	if target == avx512 {
		return operand.Mem{}
	}
	frame := cursor(asm.AllocLocal(2*stripWidth*floatBytes + vectorBytes).Offset(vectorBytes - 1))
	asm.ANDQ(immediate(-vectorBytes), frame.Base)
	return frame
}

func (u *unpacker) headerBytes() int {
	if u.fp4 {
		return stripWidth
	}
	return headerBytes
}

func (u *unpacker) startGroup(header operand.Mem) {
	for i, column := range stripColumns() {
		if u.fp4 {
			scales := vector()
			asm.VPMOVZXBD(header.Offset(column), scales)
			asm.VPSLLD(operand.U8(23), scales, scales)
			asm.VMULPS(floatConstant("halfFromTopByte", 0x1p-25), scales, scales)
			asm.VMOVUPS(scales, u.scales[i])
			continue
		}
		scales := load(header.Offset(column * floatBytes))
		asm.VMULPS(floatConstant("fromTopByte", 0x1p-24), scales, scales)
		asm.VMOVUPS(scales, u.scales[i])
		asm.VMOVUPS(u.nibbles(header.Offset(scalesBytes), column), u.zeros[i])
	}
}

// nibbles returns one vector of a quad: each word is a column, and each of its bytes an input.
func (u *unpacker) nibbles(quad operand.Mem, column int) reg.VecVirtual {
	v := load(quad.Offset(column % halfWidth * quadDepth))
	if column >= halfWidth {
		asm.VPSRLD(operand.U8(4), v, v)
	}
	and(u.lowNibbles, v, v)
	return v
}

// unpack hands a quad's weights to use, two vectors at a time. A column's inputs come in order.
func (u *unpacker) unpack(quad operand.Mem, use func(input, first int, weights vectorPair)) {
	columns := stripColumns()
	for first := 0; first < len(columns); first += 2 {
		var levels, weights vectorPair
		for i := range levels {
			levels[i] = u.nibbles(quad, columns[first+i])
			if u.fp4 {
				doubled := constant("doubledFP4", 0x03020100, 0x0c080604, 0xfdfeff00, 0xf4f8fafc) // by nibble
				asm.VPSHUFB(levels[i], load(doubled), levels[i])
			} else {
				asm.VPSUBB(u.zeros[first+i], levels[i], levels[i])
			}
		}
		for input := range quadDepth {
			for i := range levels {
				weights[i] = u.topByte(levels[i], input)
				asm.VCVTDQ2PS(weights[i], weights[i])
				asm.VMULPS(u.scales[first+i], weights[i], weights[i])
			}
			use(input, first, weights)
		}
	}
}

// topByte moves one byte of each word to the top and clears the rest. Unlike a move to the bottom it keeps the sign.
func (u *unpacker) topByte(words reg.VecVirtual, input int) reg.VecVirtual {
	to := vector()
	switch input {
	case 0:
		asm.VPSLLD(u.toTop[input], words, to)
	case quadDepth - 1:
		and(u.toTop[input], words, to)
	default:
		asm.VPSHUFB(u.toTop[input], words, to)
	}
	return to
}

func fourBits(name string, fp4 bool) {
	function(name, "func(sums, x []float32, strip []byte, rows, groups, group int)")
	frame := groupFrame()
	byRows(int4Rows(), func(rows int) {
		sums, strip, u := fixedStride(pointer("sums"), stripWidth), pointer("strip"), newUnpacker(frame, rows, fp4)
		groups, stride := integer("groups"), inBytes("group")
		asm.IMULQ(groups, stride)
		t, x := loadTile(sums, rows, stripColumns()), newStrided(pointer("x"), stride, rows)
		countDown(groups, 1, func() {
			prefetch(strip.Offset(int4Ahead), u.headerBytes())
			u.startGroup(strip)
			advance(strip, u.headerBytes())
			countDown(integer("group"), quadDepth, func() {
				prefetch(strip.Offset(int4Ahead), quadBytes)
				u.unpack(strip, func(input, first int, weights vectorPair) { t.addPair(x.at, input, first, weights) })
				x.advance(quadDepth)
				advance(strip, quadBytes)
			})
		})
		t.store(sums)
	})
}

func dequantise(name string, fp4 bool) {
	function(name, "func(to []float32, header, quads []byte)")
	to, quads, u := pointer("to"), pointer("quads"), newUnpacker(groupFrame(), 0, fp4)
	u.startGroup(pointer("header"))
	countDown(length("to"), quadDepth*stripWidth, func() {
		prefetch(quads.Offset(int4Ahead), quadBytes)
		u.unpack(quads, func(input, first int, weights vectorPair) {
			for i, w := range weights {
				asm.VMOVUPS(w, fixedStride(to, stripWidth)(input, stripColumns()[first+i]))
			}
		})
		advance(to, quadDepth*stripWidth*floatBytes)
		advance(quads, quadBytes)
	})
	leave()
}
