package governor

import (
	"slices"
	"time"
)

// Bench is a model that can be timed.
type Bench struct {
	// Rows lists the sizes of pass that are worth timing, ascending from 1.
	Rows []int
	// Pad is the number of rows that a pass over some live rows costs.
	Pad func(live int) int
	// Throttles is set for a device that lowers its clock to stay within a power limit.
	Throttles bool
	// Context is a length at which attention takes a measurable time.
	Context int
	// Time runs one sequence's rows after a context, with logits.
	Time func(context, rows int) time.Duration
}

const (
	// A timing is the least of this many, taken in turns so that a disturbance cannot spoil all of one size.
	calibrationRounds = 3
	// Once a round has taken this long, only sizes that double are timed.
	roundTime = time.Second
	// A pass this long is past any knee.
	longPass = 250 * time.Millisecond
	// verificationRows is the size at which pairs are told from keys.
	verificationRows = 8
)

// Calibrate measures a curve.
func Calibrate(b Bench) *Curve {
	type timing struct {
		context, rows int
		least         time.Duration
	}
	var timings []timing
	var rows []int
	var spent time.Duration
	for i, size := range b.Rows {
		if i > 0 && spent > roundTime && size < 2*rows[len(rows)-1] {
			continue
		}
		took := b.Time(0, size)
		timings, rows, spent = append(timings, timing{0, size, took}), append(rows, size), spent+took
		if took > longPass && size >= verificationRows {
			break
		}
	}
	several := min(verificationRows, rows[len(rows)-1])
	for _, size := range []int{1, several} {
		timings = append(timings, timing{b.Context, size, b.Time(b.Context, size)})
	}
	for range calibrationRounds - 1 {
		for i, t := range timings {
			timings[i].least = min(t.least, b.Time(t.context, t.rows))
		}
	}

	seconds := make([]float64, len(timings))
	for i, t := range timings {
		seconds[i] = max(t.least, time.Microsecond).Seconds()
	}
	c := newCurve(rows, seconds[:len(rows)], b.Pad)
	if b.Throttles {
		c.heat = heatShare
	}
	c.fitAttention(b.Context, seconds[len(rows)], several, seconds[len(rows)+1])
	return c
}

func newCurve(rows []int, seconds []float64, pad func(int) int) *Curve {
	last := len(rows) - 1
	// A disturbance only ever adds time.
	for i := last - 1; i >= 0; i-- {
		seconds[i] = min(seconds[i], seconds[i+1])
	}
	// Further rows cost what those of the curve's second half did, and at least most of what all did on average.
	row := seconds[last] / float64(rows[last])
	if half, _ := slices.BinarySearch(rows, rows[last]/2); half < last {
		row = max((seconds[last]-seconds[half])/float64(rows[last]-rows[half]), 0.7*row)
	}
	c := &Curve{
		prices: make([]float64, len(rows)), places: make([]place, rows[last]+1),
		pad: pad, row: newEstimate(row, derivedDoubt),
	}
	for _, s := range seconds {
		c.knots = append(c.knots, newEstimate(s, measuredDoubt))
	}
	for live := 1; live <= rows[last]; live++ {
		padded := min(pad(live), rows[last])
		knot, exact := slices.BinarySearch(rows, padded)
		if c.places[live] = (place{knot, 1}); !exact {
			c.places[live].share = float64(padded-rows[knot-1]) / float64(rows[knot]-rows[knot-1])
		}
	}
	c.settle()
	return c
}

// fitAttention takes the times of one row and of several after a context. They are differences of noisy timings, so
// they get floors: an estimate moves by factors, and could never leave 0.
func (c *Curve) fitAttention(context int, one float64, rows int, several float64) {
	keys := float64(max(context, 1))
	single := max(one-c.rowsPrice(1), c.rowsPrice(1)/100) / keys
	pair := ((several-c.rowsPrice(rows))/keys - single) / float64(max(rows-1, 1))
	pair = min(max(pair, single/50), single*0.9)
	c.key, c.pair = newEstimate(single-pair, derivedDoubt), newEstimate(pair, derivedDoubt)
}
