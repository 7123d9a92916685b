package chat

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

// hugeInteger stands for an integer for which the engine has no type. Schemas hold limits like 2^64-1. It is a
// callable, whose name carries the digits.
func hugeInteger(digits string) jinja.Value {
	return jinja.NewCallable(digits, func([]jinja.Value, map[string]jinja.Value) (jinja.Value, error) {
		return jinja.Value{}, errors.New("a number is not callable")
	})
}

func isHuge(v jinja.Value) bool {
	return v.IsCallable() && strings.Trim(v.AsCallable().Name, "-0123456789") == ""
}

var errNotNumber = errors.New("expected a number")

// In Python booleans are numbers too.
func isNumber(v jinja.Value) bool { return v.IsNumber() || v.IsBool() || isHuge(v) }

// number is 0 for what is none.
func number(v jinja.Value) float64 {
	switch {
	case v.IsInt():
		return float64(v.AsInt())
	case v.IsFloat():
		return v.AsFloat()
	case v.IsBool() && v.AsBool():
		return 1
	case isHuge(v):
		f, _ := strconv.ParseFloat(v.AsCallable().Name, 64) // Out of range is infinite.
		return f
	}
	return 0
}

func integer(v jinja.Value) int64 {
	if v.IsInt() {
		return v.AsInt()
	}
	return int64(number(v))
}

// parseNumber returns a number as it is, and the one that a string spells.
func parseNumber(v jinja.Value) (jinja.Value, bool) {
	if !v.IsString() {
		return v, isNumber(v)
	}
	text := strings.TrimFunc(v.AsString(), isSpace)
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return jinja.NewInt(n), true
	}
	f, err := strconv.ParseFloat(text, 64)
	return jinja.NewFloat(f), err == nil
}

func toInt(c call) (jinja.Value, error) {
	switch v, ok := parseNumber(c.subject()); {
	case !c.arg(2, "base").IsNone():
		return v, errors.New("a base is not supported")
	case isHuge(v):
		return v, nil
	case ok:
		return jinja.NewInt(integer(v)), nil
	}
	return c.argOr(1, "default", jinja.NewInt(0)), nil
}

func toFloat(c call) (jinja.Value, error) {
	if v, ok := parseNumber(c.subject()); ok {
		return jinja.NewFloat(number(v)), nil
	}
	return c.argOr(1, "default", jinja.NewFloat(0)), nil
}

func concat(c call) (jinja.Value, error) {
	texts, err := strs(c.args)
	return jinja.NewString(strings.Join(texts, "")), err
}

func times(c call) (jinja.Value, error) {
	a, b := c.args[0], c.args[1]
	if b.IsString() || b.IsList() {
		a, b = b, a
	}
	switch count := max(integer(b), 0); {
	case a.IsString() && float64(len(a.AsString()))*float64(count) <= spareText:
		return jinja.NewString(strings.Repeat(a.AsString(), int(count))), nil
	case a.IsList() && float64(a.AsList().Len())*float64(count) <= maxRange:
		return jinja.NewList(slices.Repeat(a.AsList().Items, int(count))), nil
	case a.IsString() || a.IsList():
		return jinja.Value{}, errTooLong
	case a.IsFloat() || b.IsFloat():
		return jinja.NewFloat(number(a) * number(b)), nil
	}
	return jinja.NewInt(integer(a) * integer(b)), nil
}

// divide rounds down, as Python does, and not towards zero.
func divide(a, b jinja.Value) (quotient, remainder jinja.Value, err error) {
	if number(b) == 0 {
		return a, b, errors.New("division or modulo by zero")
	}
	if a.IsFloat() || b.IsFloat() {
		whole := math.Floor(number(a) / number(b))
		return jinja.NewFloat(whole), jinja.NewFloat(number(a) - whole*number(b)), nil
	}
	n, d := integer(a), integer(b)
	whole := n / d
	if n%d != 0 && (n < 0) != (d < 0) {
		whole--
	}
	return jinja.NewInt(whole), jinja.NewInt(n - whole*d), nil
}

func quotient(c call) (jinja.Value, error) {
	whole, _, err := divide(c.args[0], c.args[1])
	return whole, err
}

func modulo(c call) (jinja.Value, error) {
	switch a, b := c.args[0], c.args[1]; {
	case a.IsString() && b.IsList():
		return formatFilter(call{args: append([]jinja.Value{a}, b.AsList().Items...)})
	case a.IsString():
		return formatFilter(c)
	default:
		_, remainder, err := divide(a, b)
		return remainder, err
	}
}

func power(c call) (jinja.Value, error) {
	a, b := c.args[0], c.args[1]
	result := math.Pow(number(a), number(b))
	if a.IsInt() && b.IsInt() && b.AsInt() >= 0 && math.Abs(result) <= 1<<53 {
		return jinja.NewInt(int64(result)), nil
	}
	return jinja.NewFloat(result), nil
}

// maxRange is the limit of Jinja's sandbox.
const maxRange = 100_000

// integers is range. The engine's has no limit, and a request's variables can reach it.
func integers(c call) (jinja.Value, error) {
	start, stop, step := int64(0), integer(c.subject()), integer(c.argOr(2, "", jinja.NewInt(1)))
	if len(c.args) > 1 {
		start, stop = stop, integer(c.args[1])
	}
	count := math.Ceil((float64(stop) - float64(start)) / float64(step))
	if step == 0 || count > maxRange {
		return jinja.Value{}, fmt.Errorf("it is over the limit of %d numbers", maxRange)
	}
	numbers := make([]jinja.Value, int(max(count, 0)))
	for i := range numbers {
		numbers[i] = jinja.NewInt(start + int64(i)*step)
	}
	return jinja.NewList(numbers), nil
}
