package schema

import (
	"cmp"
	"math/big"
	"slices"
)

// numberShape is a set of numbers, which are exact decimals.
type numberShape struct {
	low, high bound
	step      *big.Rat   // each is a multiple of it, unless it is nil
	offSteps  []*big.Rat // none is a multiple of any of these
	integer   bool       // written without a point, which draft 4 and typed languages need
	stepFrom  *value     // a multipleOf, for errors
	only      *set       // of decimals; if it is not nil, it says all
}

// bound is absent if it is at nil.
type bound struct {
	at        *big.Rat
	exclusive bool
}

// The side of a bound on which its numbers lie.
const above, below = 1, -1

func (b bound) admits(n *big.Rat, side int) bool {
	return b.at == nil || n.Cmp(b.at) == side || n.Cmp(b.at) == 0 && !b.exclusive
}

func tighter(a, b bound, side int) bound {
	if a.at != nil && b.admits(a.at, side) {
		return a
	}
	return cmp.Or(b, a)
}

// decimal spells a number without an exponent or needless zeros.
func decimal(n *big.Rat) string {
	places, _ := n.FloatPrec()
	return n.FloatString(places)
}

func parseDecimal(text string) *big.Rat {
	n, _ := new(big.Rat).SetString(text)
	return n
}

func divides(step, n *big.Rat) bool { return new(big.Rat).Quo(n, step).IsInt() }

func leastCommonMultiple(a, b *big.Rat) *big.Rat {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	ratio := new(big.Rat).Quo(a, b)
	return ratio.Mul(a, new(big.Rat).SetInt(ratio.Denom()))
}

func (*numberShape) kind() kind { return kindNumber }

// Arithmetic on big numbers, in steps.
const arithmeticSteps = 4

func (a *numberShape) meet(s *solver, other shape) shape {
	b := other.(*numberShape)
	switch {
	case a == whole[kindNumber]:
		return b
	case a.only != nil:
		return a.filter(s, b)
	case b.only != nil:
		return b.filter(s, a)
	}
	met := &numberShape{
		low: tighter(a.low, b.low, above), high: tighter(a.high, b.high, below), integer: a.integer || b.integer,
		step: leastCommonMultiple(a.step, b.step), offSteps: slices.Concat(a.offSteps, b.offSteps),
		stepFrom: cmp.Or(a.stepFrom, b.stepFrom),
	}
	s.spend(met.cost())
	if met.low.at != nil && met.high.at != nil &&
		(!met.low.admits(met.high.at, above) || !met.high.admits(met.low.at, below)) {
		return nil
	}
	for _, off := range met.offSteps {
		// In draft 4, 2.0 is a multiple of 2 and yet no integer.
		if met.step != nil && divides(off, met.step) && (met.integer || off != integers.step) {
			return nil
		}
	}
	return met
}

func (a *numberShape) cost() int {
	words := 0
	if a.step != nil {
		words = len(a.step.Num().Bits())
	}
	return (arithmeticSteps + words*words) * (1 + len(a.offSteps))
}

func (a *numberShape) filter(s *solver, by *numberShape) shape {
	switch only := a.only.filter(&s.budget, func(text string) bool { return by.has(s, text) }); only {
	case nil:
		return nil
	case a.only:
		return a
	default:
		return &numberShape{only: only}
	}
}

func (a *numberShape) has(s *solver, text string) bool {
	if a.only != nil {
		return a.only.has[text]
	}
	s.spend(a.cost() + len(text)/8)
	n := parseDecimal(text)
	return a.low.admits(n, above) && a.high.admits(n, below) && (a.step == nil || divides(a.step, n)) &&
		!slices.ContainsFunc(a.offSteps, func(off *big.Rat) bool { return divides(off, n) })
}

func (a *numberShape) complement(s *solver) (others []shape) {
	if a.low.at != nil {
		others = append(others, &numberShape{high: bound{a.low.at, !a.low.exclusive}})
	}
	if a.high.at != nil {
		others = append(others, &numberShape{low: bound{a.high.at, !a.high.exclusive}})
	}
	if a.step != nil {
		others = append(others, &numberShape{offSteps: []*big.Rat{a.step}, stepFrom: a.stepFrom})
	}
	if a.only == nil {
		return others
	}
	var points []*big.Rat
	for _, text := range a.only.list {
		s.spend(4*arithmeticSteps + len(text))
		points = append(points, parseDecimal(text))
	}
	slices.SortFunc(points, (*big.Rat).Cmp)
	var low bound
	for _, point := range points {
		others, low = append(others, &numberShape{low: low, high: bound{point, true}}), bound{point, true}
	}
	return append(others, &numberShape{low: low})
}
