package schema

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

var typeNames = map[string]kindSet{
	"object": kindObject.set(), "array": kindArray.set(), "string": kindString.set(), "number": kindNumber.set(),
	"integer": kindNumber.set(), "boolean": kindTrue.set() | kindFalse.set(), "null": kindNull.set(),
}

var integers = &numberShape{integer: true, step: big.NewRat(1, 1)}

func readType(v *value) *formula {
	names := []*value{v}
	if v.kind == kindArray {
		names = v.children
	}
	var kinds kindSet
	fractions := false
	for _, name := range names {
		if typeNames[name.string()] == 0 {
			refuse(name, "%.40q is no type; use object, array, string, number, integer, boolean or null", name.text)
		}
		kinds |= typeNames[name.text]
		fractions = fractions || name.text == "number"
	}
	if kinds.has(kindNumber) && !fractions {
		return allOf(ofKinds(kinds), where(integers))
	}
	return ofKinds(kinds)
}

// constants is the values that equal one of these.
func (r *reader) constants(values ...*value) *formula {
	var texts, numbers []string
	var parts []*formula
	r.spend(len(values))
	for _, v := range values {
		switch v.kind {
		case kindString:
			texts = append(texts, v.text)
		case kindNumber:
			numbers = append(numbers, decimal(v.number()))
			r.spend(arithmeticSteps + len(numbers[len(numbers)-1])/8)
		case kindArray:
			array := &arrayShape{size: span{len(v.children), len(v.children)}}
			for _, item := range v.children {
				array.prefix = append(array.prefix, r.constants(item))
			}
			parts = append(parts, exactly(array))
		case kindObject:
			object := &objectShape{size: anySize, others: []keyed{{r.always, r.never}}}
			for _, m := range v.children {
				object.members = append(object.members, member{m.key, r.constants(m), true, true})
			}
			parts = append(parts, exactly(object))
		default:
			parts = append(parts, ofKinds(v.kind.set()))
		}
	}
	if texts != nil {
		parts = append(parts, exactly(&textShape{size: anySize, only: newSet(texts)}))
	}
	if numbers != nil {
		parts = append(parts, exactly(&numberShape{only: newSet(numbers)}))
	}
	return anyOf(parts...)
}

func (r *reader) textKeyword(v *value) shape {
	switch v.key {
	case "minLength", "maxLength":
		return &textShape{size: v.size()}
	case "pattern":
		return r.matching(v.string(), v)
	case "format":
		if f := formats[v.string()]; f != nil {
			return &textShape{size: anySize, tests: []textTest{{language: f}}}
		}
	}
	return nil
}

// literalPattern is how older schemas write the tag of a union. As a constant, it tells the branches apart.
var literalPattern = regexp.MustCompile(`^\^([\w -]*)\$$`)

func (r *reader) matching(source string, at *value) *textShape {
	if literal := literalPattern.FindStringSubmatch(source); literal != nil {
		return &textShape{size: anySize, only: newSet(literal[1:])}
	}
	if r.patterns[source] == nil {
		r.patterns[source] = &pattern{source: source, at: at}
	}
	return &textShape{size: anySize, tests: []textTest{{language: r.patterns[source]}}}
}

func numberKeyword(v *value) shape {
	switch v.key {
	case "minimum":
		return &numberShape{low: bound{v.number(), v.parent.isTrue("exclusiveMinimum")}}
	case "maximum":
		return &numberShape{high: bound{v.number(), v.parent.isTrue("exclusiveMaximum")}}
	case "exclusiveMinimum":
		if !v.isBoolean() {
			return &numberShape{low: bound{v.number(), true}}
		}
	case "exclusiveMaximum":
		if !v.isBoolean() {
			return &numberShape{high: bound{v.number(), true}}
		}
	case "multipleOf":
		if v.number().Sign() <= 0 {
			refuse(v, "must be above 0")
		}
		return &numberShape{step: v.number(), stepFrom: v}
	}
	return nil
}

func (v *value) isTrue(key string) bool { return v.get(key) != nil && v.get(key).kind == kindTrue }

// maxDigits takes in every float64.
const maxDigits = 350

func (v *value) number() *big.Rat {
	digits, power, _ := strings.Cut(strings.ToLower(v.expect(kindNumber, "a number").text), "e")
	exponent, _ := strconv.Atoi(power) // too large a one comes back as the largest
	if len(digits) > maxDigits || exponent > maxDigits || exponent < -maxDigits {
		refuse(v, "has over %d digits, or an exponent past that; use a number that a float64 can hold", maxDigits)
	}
	n, _ := new(big.Rat).SetString(v.text)
	return n
}

// size reads a keyword whose name starts with min or max.
func (v *value) size() span {
	n := v.number()
	if !n.IsInt() || n.Sign() < 0 {
		refuse(v, "must be a whole number, 0 or more")
	}
	count := unlimited
	if n.Cmp(big.NewRat(unlimited, 1)) < 0 {
		count = int(n.Num().Int64())
	}
	if strings.HasPrefix(v.key, "max") {
		return span{0, count}
	}
	if count == unlimited {
		refuse(v, "is more than any reply can hold; keep it under %d", unlimited)
	}
	return span{count, unlimited}
}
