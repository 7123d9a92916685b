package conformance

import (
	"math"

	"hunch/internal/device"
)

// deltaLayer is the host's copy of a Recur. A text is a list of its distinct rows of inputs.
type deltaLayer struct {
	device.StateShape
	activation         device.DType
	sums, gates        [][]bounded // of each distinct row
	taps               []float64
	logRates, rateBias []float64
	norm               norm
}

// results returns Out for every token of a text.
func (l *deltaLayer) results(text []int) [][]bounded {
	size, mixed, out := l.HeadSize, make([][]bounded, len(text)), make([][]bounded, len(text))
	for position := range text {
		mixed[position], out[position] = l.convolve(text[:position+1]), make([]bounded, l.ValueHeads*size)
	}
	parallel(l.ValueHeads, func(h int) {
		columns, keyHead := make([]column, size), h/(l.ValueHeads/l.KeyHeads)
		for position, row := range text {
			head := func(i int) []bounded { return mixed[position][i*size:][:size] }
			t := deltaToken{
				q: toLength(head(keyHead), 1/math.Sqrt(float64(size))), k: toLength(head(l.KeyHeads+keyHead), 1),
				alpha: l.decay(h, l.gates[row][l.ValueHeads+h]), beta: logistic(l.gates[row][h]),
			}
			read := out[position][h*size:][:size]
			for j, v := range head(2*l.KeyHeads + h) {
				read[j] = columns[j].advance(t, v, l.unit())
			}
			for j, x := range l.norm.apply(read) {
				read[j] = x.times(silu(l.sums[row][l.Channels()+h*size+j])).as(l.activation)
			}
		}
	})
	return out
}

// unit is the relative error of a sum over a head. In a chunk, two products in a row may each round both operands.
func (l *deltaLayer) unit() float64 {
	unit := float64(l.HeadSize+8) * singleUnit
	if l.activation == device.F16 {
		unit += 4 * halfUnit
	}
	return unit
}

// convolve returns the channels of a text's last token.
func (l *deltaLayer) convolve(text []int) []bounded {
	channels := make([]bounded, l.Channels())
	for c := range channels {
		var sum bounded
		for age := range min(l.Taps, len(text)) {
			sum = sum.plus(l.sums[text[len(text)-1-age]][c].times(bounded{value: l.taps[(c+1)*l.Taps-1-age]}))
		}
		channels[c] = silu(sum)
	}
	return channels
}

func (l *deltaLayer) decay(head int, a bounded) bounded {
	x := a.plus(bounded{value: l.rateBias[head]})
	softplus := bounded{math.Log1p(math.Exp(x.value)), x.bound + functionError}.within(2 * functionError)
	rate := softplus.times(bounded{value: math.Exp(l.logRates[head])}.within(2 * functionError))
	alpha := math.Exp(-rate.value)
	return bounded{alpha, alpha*math.Expm1(rate.bound) + underflow}.within(functionError + rate.reach()*singleUnit)
}

func logistic(x bounded) bounded {
	const steepest = 0.25
	y := bounded{1 / (1 + math.Exp(-x.value)), steepest*x.bound + underflow}
	return y.within(2*functionError + 2*x.reach()*singleUnit)
}

// direction is a vector, and the Euclidean distance from it to any right answer.
type direction struct {
	values []float64
	off    float64
}

func toLength(x []bounded, wanted float64) (d direction) {
	size := float64(len(x))
	scale := inverseRoot(x, float32(device.KeyEpsilon/size)).times(bounded{value: wanted / math.Sqrt(size)})
	for _, v := range x {
		v = v.times(scale)
		d.values, d.off = append(d.values, v.value), math.Hypot(d.off, v.bound)
	}
	return d
}

type deltaToken struct {
	q, k        direction
	alpha, beta bounded
}

// column is one of a state's. A bound for each element would grow with every token. But α (I − β k kᵀ) lengthens no
// vector, so the length of the error shrinks by α, and gains only what the token itself adds.
type column direction

// advance takes a token's value for the column, and returns what its query reads there.
func (c *column) advance(t deltaToken, v bounded, unit float64) bounded {
	if c.values == nil {
		c.values = make([]float64, len(t.k.values))
	}
	before := length(c.values) + c.off
	moved := t.beta.bound + t.k.off*(2+t.k.off) + unit
	c.off = t.alpha.value*c.off + (t.alpha.bound+moved)*before + v.bound + moved*v.reach()

	delta := t.beta.value * (v.value - t.alpha.value*dot(c.values, t.k.values))
	for i, k := range t.k.values {
		c.values[i] = t.alpha.value*c.values[i] + k*delta
	}
	after, query := length(c.values)+c.off, length(t.q.values)
	return bounded{dot(c.values, t.q.values), query*c.off + (t.q.off+2*unit*query)*after}
}
