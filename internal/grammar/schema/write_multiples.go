package schema

import (
	"math/big"
	"strconv"
	"strings"

	"hunch/internal/grammar"
)

// maxModulus bounds the states of the machine for multipleOf.
const maxModulus = 100_000

// multiples picks the multiples of step from numbers without an exponent. With step = modulus / 10^places, a state
// is the remainder of the digits so far, and how many of the point and the places have been read.
func multiples(step *big.Rat, from *value) *grammar.Rule {
	units, fraction, _ := strings.Cut(decimal(step), ".")
	modulus, err := strconv.Atoi(units + fraction)
	if err != nil || modulus > maxModulus {
		refuse(from, "cannot be enforced for multiples of %.40s; without its point, that must be at most %d",
			decimal(step), maxModulus)
	}
	places := len(fraction)
	return grammar.Run(grammar.Machine{
		Alphabet: "-.0123456789",
		Next: func(state int, b byte) int {
			remainder, read := state%modulus, state/modulus
			switch {
			case b == '-', read > places && b == '0':
				return state
			case b == '.' && read == 0:
				return state + modulus
			case b == '.' || read > places:
				return -1
			case read > 0:
				read++
			}
			return read*modulus + (remainder*10+int(b-'0'))%modulus
		},
		Accepts: func(state int) bool {
			remainder := state % modulus
			for range places - max(state/modulus-1, 0) {
				remainder = remainder * 10 % modulus
			}
			return remainder == 0
		},
	})
}
