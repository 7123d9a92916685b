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
//	FP8:    for each group: 32 F32 scales, [Group][32]
//	FP4:    for each group: 32 exponents, 8 quads of weights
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
	order []int32 // nil unless Reordered
}

func (m *matrix) Shape() device.MatrixShape { return m.MatrixShape }

// pairedColumn puts columns c and c + 16 in one word, so that a shift and a mask each give a vector of F32.
func pairedColumn(column int) int { return column%halfWidth*2 + column/halfWidth }

// quadPlace locates a column's nibble for the first input of a quad. Those of the other three are in the next bytes.
func quadPlace(column int) (offset, shift int) {
	return column % halfWidth * quadDepth, column / halfWidth * 4
}

func groupBytes(group int) int { return headerBytes + group/quadDepth*quadBytes }

func fp8GroupBytes(group int) int { return scalesBytes + group*stripWidth }

func stripBytes(s device.MatrixShape) int {
	if s.Int4() {
		return s.In / s.Group * groupBytes(s.Group)
	}
	if s.Type == device.FP4 {
		return s.In / s.Group * fp4GroupBytes
	}
	if s.Quantised() {
		return s.In / s.Group * fp8GroupBytes(s.Group)
	}
	return s.In * stripWidth * s.Type.Size()
}

func (m *matrix) strip(i int) []byte {
	size := stripBytes(m.MatrixShape)
	return m.data[i*size:][:size]
}

func (d *backend) MatrixBytes(s device.MatrixShape) int64 {
	bytes := int64(ceilDiv(s.Out, stripWidth)) * int64(stripBytes(s))
	if s.Reordered {
		bytes += 4 * int64(s.In) // after the strips
	}
	return bytes
}

func (d *backend) NewMatrix(parts ...device.HostMatrix) (device.Matrix, error) {
	if err := d.outsideRecord("NewMatrix"); err != nil {
		return nil, err
	}
	shape, err := device.JoinedShape(parts...)
	if err != nil {
		return nil, err
	}
	return d.packJoined(shape, parts)
}

func (d *backend) packJoined(shape device.MatrixShape, parts []device.HostMatrix) (device.Matrix, error) {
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
	return d.packGated(shape, gate, up)
}

func (d *backend) packGated(shape device.MatrixShape, gate, up device.HostMatrix) (device.Matrix, error) {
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
	if first, _ := source(0); m.Reordered {
		m.order = view[int32](data[len(data)-4*m.In:])
		copy(m.order, first.Order)
	}
	d.pool.run(ceilDiv(m.Out, stripWidth), m.In*m.Out, func(_, strip int) {
		for column := 0; column < min(stripWidth, m.Out-strip*stripWidth); {
			part, output := source(strip*stripWidth + column)
			switch {
			case m.Int4():
				packInt4(m.strip(strip), column, part, output)
				column += vectorSize
			case m.Type == device.FP4:
				packFP4(m.strip(strip), column, part, output)
				column++
			case m.Quantised():
				packFP8(m.strip(strip), column, part, output)
				column++
			default:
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

// packFP8 copies one output.
func packFP8(strip []byte, column int, part *device.HostMatrix, output int) {
	for g := range part.In / part.Group {
		group := strip[g*fp8GroupBytes(part.Group):]
		view[float32](group)[column] = floatAt(device.F32, part.Scales, g*part.Out+output)
		for i, value := range part.Weights[output*part.In+g*part.Group:][:part.Group] {
			group[scalesBytes+i*stripWidth+column] = value
		}
	}
}

// packInt4 copies the eight outputs that share a word.
func packInt4(strip []byte, column int, part *device.HostMatrix, output int) {
	offset, shift := quadPlace(column)
	// spread fills the columns' part of a quad from the words of four inputs, which are stride bytes apart.
	spread := func(quad, words []byte, stride int) {
		to := (*[vectorSize]uint32)(view[uint32](quad[offset:]))
		a, b, c, d := words[:4], words[stride:][:4], words[2*stride:][:4], words[3*stride:][:4]
		for i, lane := range [...]int{0, 4, 1, 5} { // of each byte's low nibble; its high one is two further
			const nibbles = 0x0f0f0f0f
			inputs := uint32(a[i]) | uint32(b[i])<<8 | uint32(c[i])<<16 | uint32(d[i])<<24
			to[lane] |= inputs & nibbles << shift
			to[lane+2] |= inputs >> 4 & nibbles << shift
		}
	}
	for g := range part.In / part.Group {
		group := strip[g*groupBytes(part.Group):]
		for lane := range vectorSize {
			view[float32](group)[column+lane] = floatAt(part.Type, part.Scales, g*part.Out+output+lane)
		}
		spread(group[scalesBytes:], part.Zeros[(g*part.Out+output)/2:], 0)
		for quad := range part.Group / quadDepth {
			input := g*part.Group + quad*quadDepth
			spread(group[headerBytes+quad*quadBytes:], part.Weights[(input*part.Out+output)/2:], part.Out/2)
		}
	}
}

// readOutput copies the weights of one output of a dense matrix, or of the first if it has no such output.
func (m *matrix) readOutput(to []float32, id int32) { m.readInputs(to, id, 0) }

// readInputs is readOutput from an input on.
func (m *matrix) readInputs(to []float32, id int32, first int) {
	output := int(id)
	if output < 0 || output >= m.Out {
		output = 0
	}
	strip, column := m.strip(output/stripWidth), output%stripWidth
	if m.Type == device.BF16 {
		column = pairedColumn(column)
	}
	for i := range to {
		to[i] = floatAt(m.Type, strip, (first+i)*stripWidth+column)
	}
}
