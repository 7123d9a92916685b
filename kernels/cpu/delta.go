package cpu

import (
	"math"

	"hunch/internal/device"
)

// cellScratch is a thread's memory for one key head of a recurrent layer. Its channels are q, k and each v.
type cellScratch struct {
	// state is a matrix for each value head, as strips [HeadSize/32][HeadSize][32], and then the channels of the last
	// Taps − 1 tokens, the oldest first.
	state []float32
	input []float32 // the channels, then b and a for each value head
	mixed []float32 // the channels after the convolution
	read  []float32 // Sᵀq for each value head
	pair  []float32 // [2, stripWidth]
	// gated is laid out as the sums of a gated product, whose kernel has the fastest SiLU.
	gated []float32
}

func (c *carver) cell(l device.Limits) cellScratch {
	const size, group = device.MaxStateHead, device.MaxStateGroup
	const channels = (2 + group) * size
	if l.RecurrentWidth == 0 {
		return cellScratch{}
	}
	return cellScratch{
		state: c.floats(group*size*size + (device.MaxTaps-1)*channels),
		input: c.floats(channels + 2*group), mixed: c.floats(channels), read: c.floats(group * size),
		pair: c.floats(2 * stripWidth), gated: c.floats(2 * channels),
	}
}

// cell is that memory, cut to a shape.
type cell struct {
	*recurrence
	cellScratch
	head int
}

func (r *recurrence) newCell(room *cellScratch, head int) cell {
	values, channels := r.group*r.HeadSize, (2+r.group)*r.HeadSize
	return cell{r, cellScratch{
		state: room.state[:values*r.HeadSize+(r.Taps-1)*channels],
		input: room.input[:channels+2*r.group], mixed: room.mixed[:channels], read: room.read[:values],
		pair: room.pair, gated: room.gated,
	}, head}
}

// column is where one of the cell's heads of channels begins among the layer's.
func (c *cell) column(head int) int {
	if head < 2 {
		return (head*c.KeyHeads + c.head) * c.HeadSize
	}
	return (2*c.KeyHeads + c.head*c.group + head - 2) * c.HeadSize
}

func (c *cell) sumsOf(row int) []float32 { return c.sums[row*(c.Width()-2*c.ValueHeads):] }

// gather makes a row of the products the input.
func (c *cell) gather(row int) {
	for head := range 2 + c.group {
		copy(c.input[head*c.HeadSize:][:c.HeadSize], c.sumsOf(row)[c.column(head):])
	}
	own, gates := c.input[len(c.mixed):], c.gates[2*row*c.ValueHeads+c.head*c.group:]
	copy(own[:c.group], gates)
	copy(own[c.group:], gates[c.ValueHeads:])
}

// advance takes the input into the state, and reads that.
func (c *cell) advance() {
	c.convolve()
	size := c.HeadSize
	q, k, gates := c.mixed[:size], c.mixed[size:][:size], c.input[len(c.mixed):]
	c.kernels.scale(q, q, c.inverseLength(q)/float32(math.Sqrt(float64(size))))
	c.kernels.scale(k, k, c.inverseLength(k))
	var overlap float32
	for i := range q {
		overlap += q[i] * k[i]
	}
	for i := range c.group {
		head := c.head*c.group + i
		rate := math.Exp(float64(c.logRates[head])) * softplus(float64(gates[c.group+i]+c.rateBias[head]))
		alpha, beta := float32(math.Exp(-rate)), logistic(gates[i])
		for column := i * size; column < (i+1)*size; column += stripWidth {
			// One pass reads the old strip by both q and k. The new one's Sᵀq follows from those.
			strip, read, delta := c.state[column*size:][:size*stripWidth], c.pair[:stripWidth], c.pair[stripWidth:]
			clear(c.pair)
			c.kernels.dense[device.F32](c.pair, c.mixed, device.Bytes(strip), 2, size, size)
			c.kernels.blend(delta, c.mixed[2*size+column:], -alpha*beta, beta)
			c.kernels.blend(read, delta, alpha, overlap)
			copy(c.read[column:], read)
			for j, key := range k {
				c.kernels.blend(strip[j*stripWidth:][:stripWidth], delta, alpha, key)
			}
		}
	}
}

func (c *cell) convolve() {
	channels, past := len(c.mixed), c.state[len(c.read)*c.HeadSize:]
	for head := range 2 + c.group {
		taps := c.taps[c.column(head)*c.Taps:]
		for i := range c.HeadSize {
			channel, own := head*c.HeadSize+i, taps[i*c.Taps:][:c.Taps]
			sum := own[c.Taps-1] * c.input[channel]
			for age, tap := range own[:c.Taps-1] {
				sum += tap * past[age*channels+channel]
			}
			c.setGated(channel, sum, 1)
		}
	}
	c.kernels.gate(c.mixed, c.gated[:2*channels], halfWidth)
	copy(past[copy(past, past[channels:]):], c.input)
}

// setGated asks for SiLU(g) × u as element i.
func (c *cell) setGated(i int, g, u float32) {
	at := 2*i - i&(halfWidth-1)
	c.gated[at], c.gated[at+halfWidth] = g, u
}

func (c *cell) inverseLength(x []float32) float32 {
	return float32(1 / math.Sqrt(float64(c.kernels.squares(x))+device.KeyEpsilon))
}

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }

// emit writes what advance has read to a row of the result.
func (c *cell) emit(row int) {
	first := c.head * len(c.read)
	out, gates := c.out[row*c.ValueHeads*c.HeadSize+first:], c.sumsOf(row)[c.Channels()+first:]
	for column := 0; column < len(c.read); column += c.HeadSize {
		c.kernels.normalise(out[column:], c.read[column:][:c.HeadSize], c.norm)
	}
	for i, z := range gates[:len(c.read)] {
		c.setGated(i, z, out[i])
	}
	c.kernels.gate(out, c.gated[:2*len(c.read)], halfWidth)
}
