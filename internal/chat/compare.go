package chat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

func equal(a, b jinja.Value) bool {
	if isNumber(a) && isNumber(b) {
		return compare(a, b) == 0
	}
	return a.Equals(b)
}

func compare(a, b jinja.Value) int {
	switch {
	case a.IsString() && b.IsString():
		return strings.Compare(a.AsString(), b.AsString())
	case a.IsList() && b.IsList():
		return slices.CompareFunc(a.AsList().Items, b.AsList().Items, compare)
	case a.IsInt() && b.IsInt():
		return cmp.Compare(a.AsInt(), b.AsInt())
	}
	return cmp.Compare(number(a), number(b))
}

func isIn(v, container jinja.Value) bool {
	switch {
	case container.IsString():
		return v.IsString() && strings.Contains(container.AsString(), v.AsString())
	case container.IsDict():
		_, found := lookUp(container, v)
		return found
	}
	return slices.ContainsFunc(elements(container), func(other jinja.Value) bool { return equal(v, other) })
}

// relations serve as operators and as tests with an argument.
var relations = map[string]func(a, b jinja.Value) bool{
	"==":     equal,
	"!=":     func(a, b jinja.Value) bool { return !equal(a, b) },
	"<":      func(a, b jinja.Value) bool { return compare(a, b) < 0 },
	"<=":     func(a, b jinja.Value) bool { return compare(a, b) <= 0 },
	">":      func(a, b jinja.Value) bool { return compare(a, b) > 0 },
	">=":     func(a, b jinja.Value) bool { return compare(a, b) >= 0 },
	"in":     isIn,
	"not in": func(a, b jinja.Value) bool { return !isIn(a, b) },
	"sameas": func(a, b jinja.Value) bool { return !a.IsUndefined() && !a.IsCallable() && a == b },
	"divisibleby": func(a, b jinja.Value) bool {
		_, remainder, err := divide(a, b)
		return err == nil && number(remainder) == 0
	},
}

var relationOfTest = map[string]string{
	"eq": "==", "equalto": "==", "ne": "!=", "lt": "<", "lessthan": "<", "le": "<=", "gt": ">", "greaterthan": ">",
	"ge": ">=",
}

var properties = map[string]func(jinja.Value) bool{
	"undefined": jinja.Value.IsUndefined, "none": jinja.Value.IsNone, "boolean": jinja.Value.IsBool,
	"float": jinja.Value.IsFloat, "string": jinja.Value.IsString, "number": isNumber,
	"mapping": isMapping, "iterable": isCollection, "sequence": isCollection,

	"defined":  func(v jinja.Value) bool { return !v.IsUndefined() },
	"true":     func(v jinja.Value) bool { return v.IsBool() && v.AsBool() },
	"false":    func(v jinja.Value) bool { return v.IsBool() && !v.AsBool() },
	"integer":  func(v jinja.Value) bool { return v.IsInt() || isHuge(v) },
	"callable": func(v jinja.Value) bool { return v.IsCallable() && !isHuge(v) || v.IsUndefined() },
	"odd":      func(v jinja.Value) bool { return integer(v)%2 != 0 },
	"even":     func(v jinja.Value) bool { return integer(v)%2 == 0 },
	"lower":    func(v jinja.Value) bool { return v.IsString() && isAll(v.AsString(), lower, upper) },
	"upper":    func(v jinja.Value) bool { return v.IsString() && isAll(v.AsString(), upper, lower) },
}

func isCollection(v jinja.Value) bool {
	return v.IsList() || isMapping(v) || v.IsString() || v.IsUndefined()
}

func isAll(text string, wanted, other func(string) string) bool {
	return text == wanted(text) && text != other(text)
}

// compareAll takes operands with operators between them, as in 0 < n <= 9.
func compareAll(c call) (jinja.Value, error) {
	for i := 1; i < len(c.args); i += 2 {
		if !relations[c.args[i].AsString()](c.args[i-1], c.args[i+1]) {
			return jinja.NewBool(false), nil
		}
	}
	return jinja.NewBool(true), nil
}

func testValue(c call) (jinja.Value, error) {
	passed, err := passes(c.subject(), c.from(1))
	return jinja.NewBool(passed), err
}

// passes applies a test, given as its name and arguments. Without one it asks whether v is true.
func passes(v jinja.Value, test []jinja.Value) (bool, error) {
	if len(test) == 0 {
		return v.IsTruthy(), nil
	}
	name, err := str(test[0])
	if has, ok := properties[name]; ok && len(test) == 1 {
		return has(v), nil
	}
	if holds, ok := relations[cmp.Or(relationOfTest[name], name)]; ok && len(test) == 2 {
		return holds(v, test[1]), nil
	}
	return false, cmp.Or(err, fmt.Errorf("the test %.40s with %d arguments is not supported", name, len(test)-1))
}
