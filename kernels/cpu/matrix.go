package cpu

import (
	"encoding/binary"

	"hunch/internal/device"
)

// A matrix is stored as strips of 32 outputs, the last padded with zeros. Within a strip the weights of one input lie
// together, so a kernel reads one stream, and each lane of a vector sums one output over the inputs in order.
//
//	dense:  [In][32], with BF16 in the order of pairedColumn
//	int4:   for each group: 32 F32 scales, one quad of zeros, Group/4 quads of weights
//
// A quad is one cache line with the nibbles of 4 inputs: see quadPlace. A quad of zeros repeats them for each input.
// A gated strip has 16 outputs of the gate, then the same 16 of up.
const (
	stripWidth = 32
	halfWidth  = stripWidth / 2
	vectorSize = 8

	quadDepth   = 4
	quadBytes   = quadDepth * stripWidth / 2
	scalesBytes = stripWidth * 4
	headerBytes = scalesBytes + quadBytes
)

type matrix struct {
	device.MatrixShape
	owner *backend
	gated bool
	data  []byte
}

func (m *matrix) Shape() device.MatrixShape { return m.MatrixShape }

// pairedColumn puts columns c and c + 8 of a half in one word, so that a shift and a mask each give a vector of F32.
func pairedColumn(column int) int { return column&halfWidth | column&7<<1 | column>>3&1 }

// quadPlace locates a column's nibble for the first input of a quad. Those of the other three are in the next bytes.
func quadPlace(column int) (offset, shift int) {
	return column&halfWidth<<1 | column&7<<2, column & vectorSize >> 1
}

func groupBytes(group int) int { return headerBytes + group/quadDepth*quadBytes }

func stripBytes(s device.MatrixShape) int {
	if s.Int4() {
		return s.In / s.Group * groupBytes(s.Group)
	}
	return s.In * stripWidth * s.Type.Size()
}

func (m *matrix) strip(i int) []byte {
	size := stripBytes(m.MatrixShape)
	return m.data[i*size:][:size]
}

func (d *backend) MatrixBytes(s device.MatrixShape) int64 {
	return int64(ceilDiv(s.Out, stripWidth)) * int64(stripBytes(s))
}

func (d *backend) NewMatrix(parts ...device.HostMatrix) (device.Matrix, error) {
	if err := d.outsideRecord("NewMatrix"); err != nil {
		return nil, err
	}
	shape, err := device.JoinedShape(parts...)
	if err != nil {
		return nil, err
	}
	return d.pack(&matrix{MatrixShape: shape}, func(output int) (*device.HostMatrix, int) {
		part := 0
		for ; output >= parts[part].Out; part++ {
			output -= parts[part].Out
		}
		return &parts[part], output
	})
}

func (d *backend) NewGatedMatrix(gate, up device.HostMatrix) (device.Matrix, error) {
	if err := d.outsideRecord("NewGatedMatrix"); err != nil {
		return nil, err
	}
	shape, err := device.GatedShape(gate, up)
	if err != nil {
		return nil, err
	}
	halves := [...]*device.HostMatrix{&gate, &up}
	return d.pack(&matrix{MatrixShape: shape, gated: true}, func(output int) (*device.HostMatrix, int) {
		return halves[output/halfWidth%2], output/stripWidth*halfWidth + output%halfWidth
	})
}

// pack fills m. source tells which output of which part is one of m's.
func (d *backend) pack(m *matrix, source func(output int) (*device.HostMatrix, int)) (device.Matrix, error) {
	data, err := d.heap.solid(d.MatrixBytes(m.MatrixShape))
	if err != nil {
		return nil, err
	}
	m.owner, m.data = d, data
	d.pool.run(ceilDiv(m.Out, stripWidth), m.In*m.Out, func(_, strip int) {
		for column := 0; column < min(stripWidth, m.Out-strip*stripWidth); {
			part, output := source(strip*stripWidth + column)
			if m.Int4() {
				packInt4(m.strip(strip), column, part, output)
				column += vectorSize
			} else {
				packDense(m.strip(strip), column, part, output)
				column++
			}
		}
	})
	return m, nil
}

// packDense copies one output.
func packDense(strip []byte, column int, part *device.HostMatrix, output int) {
	from := part.Weights[output*part.In*part.Type.Size():]
	if part.Type == device.F32 {
		to := view[float32](strip)[column:]
		for i := range part.In {
			to[i*stripWidth] = floatAt(device.F32, from, i)
		}
		return
	}
	if part.Type == device.BF16 {
		column = pairedColumn(column)
	}
	to := view[uint16](strip)[column:]
	for i := range part.In {
		to[i*stripWidth] = binary.LittleEndian.Uint16(from[2*i:])
	}
}

// packInt4 copies the eight outputs that share a word.
func packInt4(strip []byte, column int, part *device.HostMatrix, output int) {
	offset, shift := quadPlace(column)
	spread := func(quad []byte, input int, words []byte, row int) {
		word, to := binary.LittleEndian.Uint32(words[(row*part.Out+output)/2:]), quad[offset+input:]
		for nibble, lane := range [...]int{0, 2, 4, 6, 1, 3, 5, 7} {
			to[lane*quadDepth] |= byte(word>>(4*nibble)&15) << shift
		}
	}
	for g := range part.In / part.Group {
		group := strip[g*groupBytes(part.Group):]
		for lane := range vectorSize {
			view[float32](group)[column+lane] = floatAt(part.Type, part.Scales, g*part.Out+output+lane)
		}
		for input := range quadDepth {
			spread(group[scalesBytes:], input, part.Zeros, g)
		}
		for input := range part.Group {
			spread(group[headerBytes+input/quadDepth*quadBytes:], input%quadDepth, part.Weights, g*part.Group+input)
		}
	}
}

// readOutput copies the weights of one output of a dense matrix.
func (m *matrix) readOutput(to []float32, output int) {
	strip, column := m.strip(output/stripWidth), output%stripWidth
	if m.Type == device.BF16 {
		column = pairedColumn(column)
	}
	for i := range to {
		to[i] = floatAt(m.Type, strip, i*stripWidth+column)
	}
}
