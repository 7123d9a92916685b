package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// tile is the sums that a product keeps in registers.
type tile struct {
	columns []int              // the first of each vector
	sums    [][]reg.VecVirtual // [rows][len(columns)]
}

// fits reports whether sums over so many columns leave registers for two vectors of weights and a broadcast input.
func fits(rows, width int) bool { return rows*width/target.lanes+3 <= target.registers }

// consecutive lists the vectors of some columns.
func consecutive(width int) (columns []int) {
	for column := 0; column < width; column += target.lanes {
		columns = append(columns, column)
	}
	return columns
}

func newTile(rows int, columns []int, sum func(row, column int) reg.VecVirtual) tile {
	t := tile{columns, make([][]reg.VecVirtual, rows)}
	for row := range t.sums {
		for _, column := range columns {
			t.sums[row] = append(t.sums[row], sum(row, column))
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

func loadTile(from floats, rows int, columns []int) tile {
	return newTile(rows, columns, func(row, column int) reg.VecVirtual { return load(from(row, column)) })
}

func (t tile) store(to floats) {
	for row, sums := range t.sums {
		for i, sum := range sums {
			asm.VMOVUPS(sum, to(row, t.columns[i]))
		}
	}
}

// addTerm adds one column of x times one row of weights, which is read two vectors at a time.
func (t tile) addTerm(x floats, input int, weights func(columns [2]int) vectorPair) {
	for i := 0; i < len(t.columns); i += 2 {
		t.addPair(x, input, i, weights([2]int(t.columns[i:])))
	}
}

// addPair adds one column of x times weights to the vectors of sums from first on.
func (t tile) addPair(x floats, input, first int, weights vectorPair) {
	for row, sums := range t.sums {
		factor := broadcast(x(row, input))
		for i, w := range weights {
			asm.VFMADD231PS(w, factor, sums[first+i])
		}
	}
}

// prefetch asks for some bytes. A prefetch never faults, so they may lie past the end of a matrix or of the arena.
func prefetch(from operand.Mem, bytes int) {
	for offset := 0; offset < bytes; offset += lineBytes {
		asm.PREFETCHT0(from.Offset(offset))
	}
}
