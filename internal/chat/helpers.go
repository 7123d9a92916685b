package chat

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/ardanlabs/jinja"
)

// The engine's filters, methods, tests and operators cannot be replaced. So adapt turns those that differ from
// Python's into calls of functions with these names.
const (
	filterPrefix = "hunch_filter_"
	methodPrefix = "hunch_method_"
	makePrefix   = "hunch_make_"
	applyTest    = "hunch_test"
	compareChain = "hunch_compare"
	getAttribute = "hunch_attribute"
	getItem      = "hunch_item"
)

var operatorName = map[string]string{
	"~": "hunch_concat", "*": "hunch_times", "//": "hunch_quotient", "%": "hunch_modulo", "**": "hunch_power",
}

type function = func(call) (jinja.Value, error)

// filters leaves out map, which applies the others.
var filters = map[string]function{
	"tojson": toJSON, "string": toString, "safe": toString, "int": toInt, "float": toFloat,

	"trim": strip(bothEnds), "upper": mapText(upper), "lower": mapText(lower), "capitalize": mapText(capitalize),
	"title": mapText(titleOfFilter), "escape": mapText(htmlEscaper.Replace), "replace": replace, "indent": indent,
	"format": formatFilter,

	"list": toList, "length": length, "count": length, "first": element(0), "last": element(-1), "join": join,
	"select": choose(true, 0), "reject": choose(false, 0), "selectattr": choose(true, 1),
	"rejectattr": choose(false, 1), "sort": sortFilter, "unique": unique, "min": extreme(-1), "max": extreme(1),
	"sum": sum, "items": items, "dictsort": dictSort, "default": orDefault, "d": orDefault,
}

var methods = map[string]function{
	"strip": strip(bothEnds), "lstrip": strip(leftEnd), "rstrip": strip(rightEnd), "split": split,
	"splitlines": splitLines, "startswith": startsWith, "endswith": endsWith, "find": find, "rfind": findLast,
	"upper": mapText(upper), "lower": mapText(lower), "capitalize": mapText(capitalize),
	"title": mapText(titleOfMethod), "format": formatMethod,
	"join": func(c call) (jinja.Value, error) { return join(call{args: []jinja.Value{c.arg(1, ""), c.subject()}}) },

	"items": items, "keys": toList, "values": values, "get": get,
}

// overrides holds all of these by the names that adapt gives them.
var overrides = func() map[string]jinja.Value {
	all := map[string]jinja.Value{}
	for prefix, functions := range map[string]map[string]function{
		filterPrefix: filters, methodPrefix: methods, makePrefix: {"dict": makeDict, "namespace": makeNamespace},
	} {
		for name, f := range functions {
			all[prefix+name] = callable(name+": ", f)
		}
	}
	for operator, f := range map[string]function{"~": concat, "*": times, "//": quotient, "%": modulo, "**": power} {
		all[operatorName[operator]] = callable(operator+": ", f)
	}
	all[filterPrefix+"map"] = callable("map: ", mapFilter)
	all[applyTest], all[compareChain] = callable("", testValue), callable("", compareAll)
	all[getAttribute], all[getItem] = callable("", attribute), callable("", item)
	all["range"], all["raise_exception"] = callable("range: ", integers), callable("", raise)
	return all
}()

// helpers returns the functions for one rendering.
func helpers(now time.Time, b *budget) map[string]jinja.Value {
	if now.IsZero() {
		now = time.Now()
	}
	functions := maps.Clone(overrides)
	functions["strftime_now"] = callable("strftime_now: ", func(c call) (jinja.Value, error) {
		format := c.arg(0, "format")
		if !format.IsString() {
			return format, errNotString
		}
		text, err := strftime(now, format.AsString())
		return jinja.NewString(text), err
	})
	maps.Copy(functions, b.hooks())
	return functions
}

var errNotString = errors.New("expected a string")

// call holds a function's arguments. For a filter or a method the first is what it is applied to.
type call struct {
	args   []jinja.Value
	kwargs map[string]jinja.Value
}

func (c call) subject() jinja.Value { return c.arg(0, "") }

// arg returns an argument that was given by position or by name, or None.
func (c call) arg(position int, name string) jinja.Value {
	return c.argOr(position, name, jinja.None())
}

func (c call) argOr(position int, name string, otherwise jinja.Value) jinja.Value {
	if position < len(c.args) {
		return c.args[position]
	}
	if value, ok := c.kwargs[name]; ok {
		return value
	}
	return otherwise
}

// from returns the arguments from a position on.
func (c call) from(position int) []jinja.Value { return c.args[min(position, len(c.args)):] }

// callable gives f to the engine. Its errors begin with blame.
func callable(blame string, f function) jinja.Value {
	return jinja.NewCallable("function", func(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
		result, err := f(call{args, kwargs})
		if err != nil {
			err = fmt.Errorf("%s%w", blame, err)
		}
		return result, err
	})
}

func raise(c call) (jinja.Value, error) {
	message, err := str(c.arg(0, "message"))
	if err == nil {
		err = errors.New(message)
	}
	return jinja.Value{}, err
}

func orDefault(c call) (jinja.Value, error) {
	if v := c.subject(); !v.IsUndefined() && (v.IsTruthy() || !c.arg(2, "boolean").IsTruthy()) {
		return v, nil
	}
	return c.argOr(1, "default_value", jinja.NewString("")), nil
}
