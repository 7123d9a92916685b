package cmdline

import (
	"errors"
	"math"
	"strconv"
)

var units = map[string]float64{
	"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40,
}

// Count reads a whole number, or one with a suffix that counts in powers of 1,000 in lower case and of 1,024 in upper.
func Count(text string) (int64, error) {
	const largestExact = 1 << 53
	last := max(len(text)-1, 0)
	unit, hasUnit := units[text[last:]]
	if hasUnit {
		text = text[:last]
	}
	count, err := strconv.ParseFloat(text, 64)
	count *= max(unit, 1)
	if err != nil || !(math.Abs(count) <= largestExact) || !hasUnit && count != math.Trunc(count) {
		return 0, errors.New("it must be a whole number, such as 32768 or 32K")
	}
	return int64(math.Round(count)), nil
}
