package governor

import (
	"slices"
	"time"
)

// Pass is the size of one forward pass of a model.
type Pass struct {
	rows int
	// keys counts the cached tokens that attention reads, and pairs those times the rows that read them.
	keys, pairs float64
}

// Add puts a sequence's new rows in the pass, after a context of cached tokens.
func (p *Pass) Add(context, rows int) {
	keys := float64(context + rows/2)
	p.rows, p.keys, p.pairs = p.rows+rows, p.keys+keys, p.pairs+keys*float64(rows)
}

// Curve prices a model's passes, in seconds. The price of rows is a table and no formula, because a device's has
// flats, knees and steps wherever its kernels put them. Attention is linear in keys and pairs.
type Curve struct {
	knots  []estimate
	places []place // by live rows, up to the last knot
	// row is the price of each row past the last knot.
	row, key, pair estimate
	// prices is knots, lowered so that fewer rows never cost more. A knot that was once measured too high is
	// avoided, and so would never be measured again.
	prices []float64
}

// place is a padded number of rows, as a share of the way from the knot before to this knot.
type place struct {
	knot  int
	share float64
}

func (c *Curve) rowsPrice(rows int) float64 {
	if rows == 0 {
		return 0
	}
	if past := rows - (len(c.places) - 1); past > 0 {
		return c.prices[len(c.prices)-1] + float64(past)*c.row.value
	}
	at := c.places[rows]
	return at.share*c.prices[at.knot] + (1-at.share)*c.prices[max(at.knot-1, 0)]
}

func (c *Curve) price(p Pass) float64 {
	return c.rowsPrice(p.rows) + p.keys*c.key.value + p.pairs*c.pair.value
}

// catchUp is the price of adding the last rows of a context to a pass that runs anyway.
func (c *Curve) catchUp(context, rows int) float64 {
	if rows <= 0 {
		return 0
	}
	return c.rowsPrice(1+rows) - c.rowsPrice(1) + float64(context-rows/2)*float64(rows)*c.pair.value
}

// charge notes how much of a pass's price each estimate stands for.
func (c *Curve) charge(p Pass) {
	last := len(c.places) - 1
	at := c.places[min(p.rows, last)]
	c.knots[at.knot].uses += at.share
	c.knots[max(at.knot-1, 0)].uses += 1 - at.share
	c.row.uses += float64(max(p.rows-last, 0))
	c.key.uses += p.keys
	c.pair.uses += p.pairs
}

func (c *Curve) estimates(yield func(*estimate) bool) {
	for i := range c.knots {
		if !yield(&c.knots[i]) {
			return
		}
	}
	_ = yield(&c.row) && yield(&c.key) && yield(&c.pair)
}

func (c *Curve) settle() {
	lowest := c.knots[len(c.knots)-1].value
	for i := len(c.knots) - 1; i >= 0; i-- {
		lowest = min(lowest, c.knots[i].value)
		c.prices[i] = lowest
	}
}

// Bench is a model that can be timed.
type Bench struct {
	// Rows lists the sizes of pass that are worth timing, ascending from 1.
	Rows []int
	// Pad is the number of rows that a pass over some live rows costs.
	Pad func(live int) int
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
	c.fitAttention(b.Context, seconds[len(rows)], several, seconds[len(rows)+1])
	return c
}

func newCurve(rows []int, seconds []float64, pad func(int) int) *Curve {
	last := len(rows) - 1
	c := &Curve{
		prices: make([]float64, len(rows)), places: make([]place, rows[last]+1),
		row: newEstimate(seconds[last]/float64(rows[last]), derivedDoubt),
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
