package governor

import "math"

// confidence tells what a token's rating, the drafter's largest probability where it drew it, says of its verdict.
//
// It is a moving regression of how verdicts differ from a sequence's rate on how ratings differ from the usual.
type confidence struct {
	// usual is by position, of all tokens that were drawn. The last element stands for later ones too.
	usual             [len(positions{})]evidence
	products, squares float64
	// recent holds the latest of those differences in ratings, of which there have been so many.
	recent [512]float64
	count  int
}

const (
	// confidenceMemory is in verdicts.
	confidenceMemory = 4096
	// confidenceDoubt is the standard deviations of the slope that are put down to chance.
	confidenceDoubt = 3
	// leastSquares is as from a hundred ratings that differ by 0.1. Like ratings say nothing.
	leastSquares = 1
)

func (c *confidence) usualAt(position int) *evidence { return &c.usual[min(position, len(c.usual)-1)] }

func (c *confidence) deviation(position int, rating float64) float64 {
	return rating - c.usualAt(position).rate
}

func (c *confidence) drawn(ratings []float64) {
	for position, rating := range ratings {
		c.usualAt(position).add(rating, 1, confidenceMemory)
		c.recent[c.count%len(c.recent)] = c.deviation(position, rating)
		c.count++
	}
}

// judged takes a rating's deviation, and by how much the verdict beat the rate.
func (c *confidence) judged(deviation, surprise float64) {
	const kept = 1 - 1.0/confidenceMemory
	c.products, c.squares = kept*c.products+deviation*surprise, kept*c.squares+deviation*deviation
}

// slope is what a token's chance gains for each unit of its rating's deviation.
func (c *confidence) slope() float64 {
	return max(c.products-confidenceDoubt*scatter*math.Sqrt(c.squares), 0) / (c.squares + leastSquares)
}

// sample returns one of the recent deviations for each number. There must have been one.
func (c *confidence) sample(n int) float64 { return c.recent[n%min(c.count, len(c.recent))] }
