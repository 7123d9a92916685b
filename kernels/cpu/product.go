package cpu

import "hunch/internal/device"

const (
	// chunkDepth inputs of a strip take 16 KB in 16 bits, so they stay in L1 while the rows go by.
	chunkDepth = 256
	// blockRows rows share one read of a strip. By then the arithmetic dwarfs that read.
	blockRows = 16 * tileRows
)

// patch is the part of a product that one task has summed.
type patch struct {
	row, rows int
	column    int
	sums      []float32 // [strips, rows, stripWidth]
}

// at returns one row's sums over one of the patch's strips.
func (p patch) at(strip, row int) []float32 {
	return p.sums[(strip*p.rows+row)*stripWidth:][:stripWidth]
}

// project multiplies x [rows, m.In] by m, and hands the sums to finish in patches of width columns, on any thread.
func (d *backend) project(x []float32, rows int, m *matrix, width int, finish func(*threadScratch, patch)) {
	if m.Reordered {
		x = d.reorder(x, rows, m.order)
	}
	if m.FP8Inputs {
		x = d.roundRows(x, rows, m.In)
	}
	across := ceilDiv(m.Out, width)
	height := roundUp(ceilDiv(rows, ceilDiv(rows, blockRows)), tileRows) // even blocks of whole tiles
	d.pool.run(across*ceilDiv(rows, height), rows*m.In*m.Out, func(thread, task int) {
		t := &d.scratch.threads[thread]
		p := patch{row: task / across * height, column: task % across * width}
		p.rows = min(height, rows-p.row)
		p.sums = t.sums[:p.rows*width]
		clear(p.sums)
		for i := range ceilDiv(min(width, m.Out-p.column), stripWidth) {
			sums, strip := p.sums[i*p.rows*stripWidth:], m.strip(p.column/stripWidth+i)
			if m.Type == device.FP8 {
				d.kernels.addFP8Strip(sums, x[p.row*m.In:], p.rows, m, strip, t)
			} else {
				d.kernels.addStrip(sums, x[p.row*m.In:], p.rows, m, strip, t.expanded)
			}
		}
		finish(t, p)
	})
}

// reorder copies rows of x to scratch with their inputs in the given order.
func (d *backend) reorder(x []float32, rows int, order []int32) []float32 {
	const moveCost = 16
	d.pool.run(rows, rows*len(order)*moveCost, func(_, row int) {
		from, to := x[row*len(order):], d.scratch.reordered[row*len(order):]
		for i, input := range order {
			to[i] = from[input]
		}
	})
	return d.scratch.reordered
}

// addStrip adds x [rows, m.In] times one strip of m to sums [rows, stripWidth].
func (k *kernels) addStrip(sums, x []float32, rows int, m *matrix, strip []byte, expanded []float32) {
	if m.Int4() && rows <= k.int4Rows {
		k.int4(sums, x, strip, rows, m.In/m.Group, m.Group)
		return
	}
	if m.Type == device.FP4 && rows <= k.int4Rows {
		k.fp4(sums, x, strip, rows, m.In/m.Group, m.Group)
		return
	}
	for first := 0; first < m.In; first += chunkDepth {
		depth := min(chunkDepth, m.In-first)
		kernel, weights := k.dense[device.F32], device.Bytes(expanded)
		switch at := first * stripWidth * m.Type.Size(); {
		case m.Int4():
			k.expand(expanded[:depth*stripWidth], strip, first, m.Group)
		case m.Type == device.FP4:
			k.expandFP4(expanded[:depth*stripWidth], strip, first)
		case k.dense[m.Type] == nil:
			widen(expanded[:depth*stripWidth], strip[at:], m.Type)
		default:
			kernel, weights = k.dense[m.Type], strip[at:]
		}
		for row := 0; row < rows; row += tileRows {
			kernel(sums[row*stripWidth:], x[row*m.In+first:], weights, min(tileRows, rows-row), m.In, depth)
		}
	}
}

// expand fills to [depth, stripWidth] with the weights of an int4 strip from one input on.
func (k *kernels) expand(to []float32, strip []byte, input, group int) {
	header, skip := input/group*groupBytes(group), input%group
	for len(to) > 0 {
		n := min(len(to), (group-skip)*stripWidth)
		k.dequantise(to[:n], strip[header:], strip[header+headerBytes+skip/quadDepth*quadBytes:])
		to, header, skip = to[n:], header+groupBytes(group), 0
	}
}
