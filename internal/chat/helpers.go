package chat

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
)

// The engine's filters, methods and tests cannot be replaced, but it looks an unknown filter up among the variables.
// So adapt renames those that differ from Python's to the filters here, under these prefixes.
const (
	filterPrefix = "hunch_filter_"
	methodPrefix = "hunch_method_"
	testPrefix   = "hunch_is_"
)

var overrides = callables(map[string]func(call) (jinja.Value, error){
	filterPrefix + "tojson": toJSON,
	filterPrefix + "string": toString,
	filterPrefix + "safe":   toString,
	filterPrefix + "trim":   strip(strings.TrimFunc),
	filterPrefix + "list":   toList,

	methodPrefix + "strip":      strip(strings.TrimFunc),
	methodPrefix + "lstrip":     strip(strings.TrimLeftFunc),
	methodPrefix + "rstrip":     strip(strings.TrimRightFunc),
	methodPrefix + "split":      split,
	methodPrefix + "startswith": hasAffix(strings.HasPrefix),
	methodPrefix + "endswith":   hasAffix(strings.HasSuffix),

	testPrefix + "iterable":     isCollection(true),
	testPrefix + "not_iterable": isCollection(false),
	testPrefix + "sequence":     isCollection(true),
	testPrefix + "not_sequence": isCollection(false),
})

// helpers returns the functions for one rendering.
func helpers(now time.Time, b *budget) map[string]jinja.Value {
	if now.IsZero() {
		now = time.Now()
	}
	functions := callables(map[string]func(call) (jinja.Value, error){
		"strftime_now": func(c call) (jinja.Value, error) {
			format := c.arg(0, "format")
			if !format.IsString() {
				return format, errNotString
			}
			text, err := strftime(now, format.AsString())
			return jinja.NewString(text), err
		},
	})
	maps.Copy(functions, overrides)
	maps.Copy(functions, b.hooks())
	return functions
}

var errNotString = errors.New("expected a string")

// call holds a function's arguments. For a filter the first is what it is applied to.
type call struct {
	args   []jinja.Value
	kwargs map[string]jinja.Value
}

func (c call) subject() jinja.Value { return c.arg(0, "") }

// arg returns an argument that was given by position or by name, or None.
func (c call) arg(position int, name string) jinja.Value {
	if position < len(c.args) {
		return c.args[position]
	}
	if value, ok := c.kwargs[name]; ok {
		return value
	}
	return jinja.None()
}

func callables(functions map[string]func(call) (jinja.Value, error)) map[string]jinja.Value {
	values := make(map[string]jinja.Value, len(functions))
	for name, function := range functions {
		shown := strings.TrimPrefix(strings.TrimPrefix(name, filterPrefix), methodPrefix)
		values[name] = jinja.NewCallable(shown, func(args []jinja.Value, kwargs map[string]jinja.Value) (
			jinja.Value, error,
		) {
			result, err := function(call{args, kwargs})
			if err != nil {
				err = fmt.Errorf("%s: %w", shown, err)
			}
			return result, err
		})
	}
	return values
}

func toString(c call) (jinja.Value, error) {
	text, err := str(c.subject())
	return jinja.NewString(text), err
}

func toList(c call) (jinja.Value, error) {
	switch value := c.subject(); {
	case value.IsList():
		return value, nil
	case value.IsDict():
		return listOf(value.AsDict().Keys), nil
	case value.IsString():
		return listOf(strings.Split(value.AsString(), "")), nil
	case value.IsUndefined():
		return listOf(nil), nil
	default:
		return value, fmt.Errorf("%s is not iterable", value)
	}
}

func strip(trim func(string, func(rune) bool) string) func(call) (jinja.Value, error) {
	return func(c call) (jinja.Value, error) {
		unwanted := isSpace
		if chars := c.arg(1, "chars"); chars.IsString() {
			unwanted = func(r rune) bool { return strings.ContainsRune(chars.AsString(), r) }
		}
		text, err := str(c.subject())
		return jinja.NewString(trim(text, unwanted)), err
	}
}

func split(c call) (jinja.Value, error) {
	if !c.subject().IsString() {
		return jinja.Value{}, errNotString
	}
	text, limit := c.subject().AsString(), -1
	if cuts := c.arg(2, "maxsplit"); cuts.IsInt() && cuts.AsInt() >= 0 {
		limit = int(min(cuts.AsInt(), int64(len(text)))) + 1
	}
	if separator := c.arg(1, "sep"); separator.IsString() {
		return listOf(strings.SplitN(text, separator.AsString(), limit)), nil
	}
	var words []string
	for text = strings.TrimLeftFunc(text, isSpace); text != ""; text = strings.TrimLeftFunc(text, isSpace) {
		end := strings.IndexFunc(text, isSpace)
		if end < 0 || len(words)+1 == limit {
			end = len(text)
		}
		words, text = append(words, text[:end]), text[end:]
	}
	return listOf(words), nil
}

func hasAffix(has func(text, affix string) bool) func(call) (jinja.Value, error) {
	return func(c call) (jinja.Value, error) {
		affixes, ok := stringsOf(c.arg(1, ""))
		if !ok || !c.subject().IsString() || len(c.args) != 2 {
			return jinja.Value{}, errors.New("expected a string, and one string or tuple of strings to look for")
		}
		found := slices.ContainsFunc(affixes, func(affix string) bool { return has(c.subject().AsString(), affix) })
		return jinja.NewBool(found), nil
	}
}

// isCollection serves the tests iterable and sequence, which in Jinja hold for the same values.
func isCollection(want bool) func(call) (jinja.Value, error) {
	return func(c call) (jinja.Value, error) {
		v := c.subject()
		return jinja.NewBool((v.IsList() || v.IsDict() || v.IsString() || v.IsUndefined()) == want), nil
	}
}

func listOf(texts []string) jinja.Value {
	items := make([]jinja.Value, len(texts))
	for i, text := range texts {
		items[i] = jinja.NewString(text)
	}
	return jinja.NewList(items)
}

// stringsOf reads a string or a list of strings.
func stringsOf(value jinja.Value) (texts []string, ok bool) {
	items := []jinja.Value{value}
	if value.IsList() {
		items = value.AsList().Items
	}
	for _, item := range items {
		if !item.IsString() {
			return nil, false
		}
		texts = append(texts, item.AsString())
	}
	return texts, true
}
