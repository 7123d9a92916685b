package grammar

import "fmt"

// Took returns a rule like r that says how many steps it took to read. Such a step is about half a microsecond.
func Took(r *Rule, steps int) *Rule { return &Rule{op: opSequence, parts: []*Rule{r}, steps: steps} }

// Steps returns what [Took] was told.
func Steps(r *Rule) int { return r.steps }

const (
	tallySteps = 1_000_000
	// leastSteps is what any part counts for.
	leastSteps = 1000
)

var errTally = fmt.Errorf("together the schemas, patterns and grammars of this format are over %d, or take too long "+
	"to read: send fewer or simpler ones", tallySteps/leastSteps)

// Tally bounds the work of reading a format that has many parts, each with a bound of its own.
type Tally struct{ steps int }

// Add takes the result of reading a part, and returns it unless the parts so far are too much.
func (t *Tally) Add(r *Rule, err error) (*Rule, error) {
	if err != nil {
		return nil, err
	}
	if t.steps += max(r.steps, leastSteps); t.steps > tallySteps {
		return nil, errTally
	}
	return r, nil
}

// Steps returns the total, for a whole that is itself a part.
func (t *Tally) Steps() int { return t.steps }
