package governor

import "slices"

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

func (p Pass) plus(o Pass) Pass { return Pass{p.rows + o.rows, p.keys + o.keys, p.pairs + o.pairs} }

// Curve prices a model's passes, in seconds. The price of rows is a table and no formula, because a device's has
// flats, knees and steps wherever its kernels put them. Attention is linear in keys and pairs.
type Curve struct {
	knots  []estimate
	places []place // by live rows, up to the last knot
	pad    func(live int) int
	// row is the price of each padded row past the last knot.
	row, key, pair estimate
	// heat is the share of row that a drafted row under the knee is charged on top of its price.
	heat float64
	// prices is knots, evened out so that fewer rows never cost more. Otherwise a knot that was once measured too high
	// would be avoided, and so never be measured again.
	prices []float64
	pools  []pool
}

// heatShare stands for what no timing shows. A row whose arithmetic hides behind the reading of weights still draws
// power, and at its power limit a GPU pays that back with a lower clock, spread over the steps that follow. There it
// looks like a change of pace, and not like the price of the row.
const heatShare = 0.35

// place is a padded number of rows, as a share of the way from the knot before to this knot.
type place struct {
	knot  int
	share float64
}

func (c *Curve) rowsPrice(rows int) float64 {
	if rows == 0 {
		return 0
	}
	if rows >= len(c.places) {
		return c.prices[len(c.prices)-1] + c.rowsPast(rows)*c.row.value
	}
	at := c.places[rows]
	return at.share*c.prices[at.knot] + (1-at.share)*c.prices[max(at.knot-1, 0)]
}

// rowsPast counts the rows that a pass runs beyond the last knot.
func (c *Curve) rowsPast(live int) float64 {
	if live < len(c.places) {
		return 0
	}
	return float64(c.pad(live) - (len(c.places) - 1))
}

// rowHeat is the charge for the last of some rows. Past the knee, arithmetic is in the price already.
func (c *Curve) rowHeat(rows int) float64 {
	if float64(rows)*c.row.value > c.prices[0] {
		return 0
	}
	return c.heat * c.row.value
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
	at := c.places[min(p.rows, len(c.places)-1)]
	c.knots[at.knot].uses += at.share
	c.knots[max(at.knot-1, 0)].uses += 1 - at.share
	c.row.uses += c.rowsPast(p.rows)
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

// settle derives prices from knots by isotonic regression: neighbours that are out of order share their mean, in which
// the better known counts for more.
func (c *Curve) settle() {
	c.pools = c.pools[:0]
	for i, knot := range c.knots {
		p := pool{first: i, weight: 1 / knot.variance, mean: knot.value}
		for last := len(c.pools) - 1; last >= 0 && c.pools[last].mean > p.mean; last-- {
			before, weight := c.pools[last], c.pools[last].weight+p.weight
			p = pool{before.first, weight, (before.mean*before.weight + p.mean*p.weight) / weight}
			c.pools = c.pools[:last]
		}
		c.pools = append(c.pools, p)
	}
	end := len(c.knots)
	for _, p := range slices.Backward(c.pools) {
		for ; end > p.first; end-- {
			c.prices[end-1] = p.mean
		}
	}
}

// pool is a run of knots with one price.
type pool struct {
	first        int
	weight, mean float64
}
