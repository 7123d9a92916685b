package schema

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"hunch/internal/grammar"
)

// freeDigits is the most in a row that no bound asks for: those of any 64-bit integer. Left free, a small model can
// write digits until its context ends.
const freeDigits = 20

var (
	anyInteger = sequence(grammar.Optional(text("-")), choice(text("0"), sequence(leading, moreDigits)))
	anyNumber  = sequence(anyInteger, anyFraction, mustParse(raw, `(?:[eE][+-]?[0-2]?\d\d?)?`))
	// A float64 tells apart all decimals of 15 digits, so it cannot round one of them to a multiple.
	shortNumber = mustParse(raw, `-?[\d.]{1,15}`)
)

// number writes an exponent only where nothing depends on the value.
func (w *writer) number(n *numberShape) *grammar.Rule {
	if n.only != nil {
		return w.texts(n.only.list, raw)
	}
	if n.low.at == nil && n.high.at == nil && !n.stepped() && n.offSteps == nil {
		if n.integer {
			return anyInteger
		}
		return anyNumber
	}
	rule := w.between(n.low.inclusive(above, n.integer), n.high.inclusive(below, n.integer), n.integer)
	if rule == nil {
		return nil
	}
	if n.stepped() {
		rule = grammar.Both(rule, multiples(n.step, n.stepFrom))
	}
	for _, step := range n.offSteps {
		rule = grammar.Without(grammar.Both(rule, shortNumber), multiples(step, n.stepFrom))
	}
	return rule
}

// stepped says whether the step asks for more than the spelling of integers gives.
func (a *numberShape) stepped() bool {
	return a.step != nil && (!a.integer || a.step.Cmp(integers.step) != 0)
}

// inclusive returns the last number that a bound admits both exactly and once it is read as a float64, or nil.
func (b bound) inclusive(side int, integer bool) *big.Rat {
	if b.at == nil {
		return nil
	}
	last := b.at
	nearest, _ := b.at.Float64()
	nearest = max(-math.MaxFloat64, min(nearest, math.MaxFloat64))
	inward := math.Nextafter(nearest, float64(side)*math.MaxFloat64)
	switch {
	case math.Abs(nearest) >= 1<<53: // some compare a float64 with an integer of any size
		rounded := new(big.Rat).SetFloat64(nearest)
		if b.exclusive || !integer && !b.admits(rounded, side) {
			rounded.SetFloat64(inward)
		}
		if last = tighter(bound{at: rounded}, b, side).at; !b.admits(last, side) {
			last = new(big.Rat).Add(last, big.NewRat(int64(side), 1))
		}
	case b.exclusive && b.at.Sign() == 0:
		last = parseDecimal(strconv.Itoa(side) + "e-30")
	case b.exclusive:
		last = parseDecimal(strconv.FormatFloat(inward, 'e', -1, 64))
	}
	if !integer || last.IsInt() {
		return last
	}
	floor := new(big.Int).Div(last.Num(), last.Denom())
	return new(big.Rat).SetInt(floor.Add(floor, big.NewInt(int64(max(side, 0)))))
}

// between takes nil for no bound.
func (w *writer) between(low, high *big.Rat, integer bool) *grammar.Rule {
	if low != nil && high != nil && low.Cmp(high) > 0 {
		return nil
	}
	var positive, negative *grammar.Rule
	if high == nil || high.Sign() >= 0 {
		positive = w.magnitudes(low, high, integer)
	}
	if low == nil || low.Sign() < 0 {
		negative = sequence(text("-"), w.magnitudes(negated(high), negated(low), integer))
	}
	return choice(positive, negative)
}

func negated(n *big.Rat) *big.Rat {
	if n == nil {
		return nil
	}
	return new(big.Rat).Neg(n)
}

func (w *writer) magnitudes(low, high *big.Rat, integer bool) *grammar.Rule {
	var rule *grammar.Rule
	if high != nil {
		rule = w.compared(decimal(high), below, integer)
	}
	if low != nil && low.Sign() > 0 {
		return intersect(rule, w.compared(decimal(low), above, integer))
	}
	if rule == nil {
		return w.compared("0", above, integer)
	}
	return rule
}

var (
	digit       = grammar.Chars('0', '9')
	leading     = grammar.Chars('1', '9')
	moreDigits  = grammar.Repeat(digit, 0, freeDigits-1)
	zeros       = grammar.Repeat(text("0"), 0, freeDigits-1)
	anyFraction = grammar.Optional(sequence(text("."), digit, moreDigits))
)

// compared is the numbers without a sign that are at a limit, or on one side of it.
func (w *writer) compared(limit string, side int, integer bool) *grammar.Rule {
	w.spend(4 * len(limit))
	units, places, _ := strings.Cut(limit, ".")
	fraction, rule := nothing, nothing
	if !integer {
		fraction, rule = anyFraction, comparedFraction(places, side)
	}
	for i := len(units) - 1; i >= 0; i-- {
		lowest, rest := '0', len(units)-1-i
		if i == 0 && rest > 0 {
			lowest = '1'
		}
		rule = choice(sequence(text(units[i:i+1]), rule),
			sequence(beyond(units[i], side, lowest), grammar.Repeat(digit, rest, rest), fraction))
	}
	if side == above {
		longer := grammar.Repeat(digit, len(units), max(len(units), freeDigits-1))
		return choice(rule, sequence(leading, longer, fraction))
	}
	if len(units) == 1 {
		return rule
	}
	shorter := choice(text("0"), sequence(leading, grammar.Repeat(digit, 0, len(units)-2)))
	return choice(rule, sequence(shorter, fraction))
}

// comparedFraction is what may follow the units of the limit, whose places end in no zero.
func comparedFraction(places string, side int) *grammar.Rule {
	if places == "" && side == above {
		return anyFraction
	}
	rule, mayEnd := moreDigits, func(r *grammar.Rule) *grammar.Rule { return r }
	if side == below {
		rule, mayEnd, places = zeros, grammar.Optional, places+"0"
	}
	for i := len(places) - 1; i >= 0; i-- {
		rule = choice(sequence(text(places[i:i+1]), mayEnd(rule)), sequence(beyond(places[i], side, '0'), moreDigits))
	}
	return mayEnd(sequence(text("."), rule))
}

func beyond(d byte, side int, lowest rune) *grammar.Rule {
	if side == above {
		return grammar.Chars(rune(d)+1, '9')
	}
	return grammar.Chars(lowest, rune(d)-1)
}
