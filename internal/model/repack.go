package model

import (
	"encoding/binary"
	"runtime"
	"sync"
	"sync/atomic"

	"hunch/internal/device"
)

const (
	wordNibbles = 8
	// taskOutputs fill a cache line of each row of packed weights, so that no two cores write to one.
	taskOutputs = 128
	// tileInputs fill a cache line of weights that are stored by output.
	tileInputs = 128
)

// nibbleOutputs are the outputs of a word in AWQ's packing, from the lowest nibble.
var nibbleOutputs = [wordNibbles]int{0, 2, 4, 6, 1, 3, 5, 7}

// forOutputs shares the outputs of a matrix among all cores.
func forOutputs(outputs int, work func(first, end int)) {
	var taken atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for {
				first := int(taken.Add(1)-1) * taskOutputs
				if first >= outputs {
					return
				}
				work(first, min(first+taskOutputs, outputs))
			}
		})
	}
	workers.Wait()
}

// room hands out memory that the next matrix uses again. Fresh pages would cost as much as the repacking.
type room struct {
	memory []byte
	used   int
}

func (r *room) take(bytes int) []byte {
	if r.used += bytes; r.used > len(r.memory) {
		r.memory = make([]byte, r.used)
	}
	return r.memory[r.used-bytes : r.used : r.used]
}

func (r *room) reuse() { r.used = 0 }

// repack takes a matrix whose data is in the packing p, and returns it in AWQ's, with its inputs in its Order.
func (p Packing) repack(stored device.HostMatrix, r *room) device.HostMatrix {
	if p == AWQ {
		return stored
	}
	m, l := stored, p.layout(stored)
	groups := m.In / m.Group * m.Out
	weights, zeros := m.In*m.Out/2, groups/2
	data := r.take(weights + zeros + groups*m.Type.Size())
	m.Weights, m.Zeros, m.Scales = data[:weights], data[weights:][:zeros], data[weights+zeros:]

	// rows[position] is where the weights at a stored position go. No packing both shuffles and has an order.
	rows := make([]int, m.In)
	for position := range rows {
		rows[position] = l.input(position)
	}
	for row, input := range m.Order {
		rows[input] = row
	}
	forOutputs(m.Out, func(first, end int) {
		for position := 0; position < m.In; position += tileInputs {
			l.repackTile(m, stored.Weights, rows[position:min(position+tileInputs, m.In)], position, first, end)
		}
		l.repackGroups(m, stored.Scales, first, end)
	})
	return m
}

// repackTile fills some rows of m, for the outputs from first to end, with the stored weights from a position. It
// passes them through a tile, so that reads and writes both take whole cache lines.
func (l *layout) repackTile(m device.HostMatrix, stored []byte, rows []int, position, first, end int) {
	var tile [tileInputs][taskOutputs / wordNibbles]uint32
	var inputWords [tileInputs / wordNibbles]int
	for w := range len(rows) / wordNibbles {
		inputWords[w] = l.inputWord(position/wordNibbles + w)
	}
	for column := range (end - first) / wordNibbles {
		var outputs [wordNibbles][]byte
		for nibble, offset := range nibbleOutputs {
			outputs[nibble] = stored[wordBytes*l.outputWord(first+column*wordNibbles+offset):]
		}
		for w, word := range inputWords[:len(rows)/wordNibbles] {
			at := func(nibble int) uint32 { return binary.LittleEndian.Uint32(outputs[nibble][wordBytes*word:]) }
			t := (*[wordNibbles][taskOutputs / wordNibbles]uint32)(tile[w*wordNibbles:])
			t[0][column], t[1][column], t[2][column], t[3][column], t[4][column], t[5][column], t[6][column],
				t[7][column] = transposeNibbles(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7))
		}
	}
	for i, row := range rows {
		copy(m.Weights[(row*m.Out+first)/2:][:(end-first)/2], device.Bytes(tile[i][:]))
	}
}

// transposeNibbles exchanges nibble i of word j with nibble j of word i, by swapping ever smaller squares.
func transposeNibbles(a, b, c, d, e, f, g, h uint32) (_, _, _, _, _, _, _, _ uint32) {
	swap := func(x, y uint32, bits uint, low uint32) (uint32, uint32) {
		different := (x>>bits ^ y) & low
		return x ^ different<<bits, y ^ different
	}
	a, e = swap(a, e, 16, 0x0000ffff)
	b, f = swap(b, f, 16, 0x0000ffff)
	c, g = swap(c, g, 16, 0x0000ffff)
	d, h = swap(d, h, 16, 0x0000ffff)
	a, c = swap(a, c, 8, 0x00ff00ff)
	b, d = swap(b, d, 8, 0x00ff00ff)
	e, g = swap(e, g, 8, 0x00ff00ff)
	f, h = swap(f, h, 8, 0x00ff00ff)
	a, b = swap(a, b, 4, 0x0f0f0f0f)
	c, d = swap(c, d, 4, 0x0f0f0f0f)
	e, f = swap(e, f, 4, 0x0f0f0f0f)
	g, h = swap(g, h, 4, 0x0f0f0f0f)
	return a, b, c, d, e, f, g, h
}

// repackGroups fills the zeros and scales of m for the outputs from first to end.
func (l *layout) repackGroups(m device.HostMatrix, scales []byte, first, end int) {
	size := m.Type.Size()
	for group := range m.In / m.Group {
		for word := first; word < end; word += wordNibbles {
			var zeros uint32
			for nibble, offset := range nibbleOutputs {
				out := word + offset
				zeros |= l.zero(group, out) << (4 * nibble)
				copy(m.Scales[size*(group*m.Out+out):][:size], scales[size*(group*l.groupStride+out*l.outputStride):])
			}
			binary.LittleEndian.PutUint32(m.Zeros[(group*m.Out+word)/2:], zeros)
		}
	}
}
