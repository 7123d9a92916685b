package chat

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

var (
	percentField = regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z%]?`)
	braceField   = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}`)
)

// fill replaces the fields of the format that c is applied to. A field's value is undefined if it has none.
func fill(c call, fields *regexp.Regexp, valueOf func(field string) jinja.Value) (jinja.Value, error) {
	format, err := str(c.subject())
	text := fields.ReplaceAllStringFunc(format, func(field string) string {
		value := valueOf(field)
		if value.IsUndefined() && err == nil {
			err = fmt.Errorf("the field %.20s has no value, or a form that is not supported", field)
		}
		filled, failure := str(value)
		err = cmp.Or(err, failure)
		return filled
	})
	return jinja.NewString(text), err
}

// given returns an argument, which is empty text if it was passed and is undefined.
func (c call) given(position int, name string) jinja.Value {
	value := c.argOr(position, name, jinja.Undefined())
	if _, named := c.kwargs[name]; value.IsUndefined() && (named || position < len(c.args)) {
		return jinja.NewString("")
	}
	return value
}

// formatFilter knows %s, %d and %%.
func formatFilter(c call) (jinja.Value, error) {
	used := 0
	return fill(c, percentField, func(field string) jinja.Value {
		if field == "%%" {
			return jinja.NewString("%")
		}
		used++
		switch value := c.given(used, ""); {
		case field == "%s":
			return value
		case field == "%d" && value.IsNumber():
			return jinja.NewInt(integer(value))
		}
		return jinja.Undefined()
	})
}

// formatMethod knows {}, {0}, {name} and doubled braces.
func formatMethod(c call) (jinja.Value, error) {
	used := 0
	return fill(c, braceField, func(field string) jinja.Value {
		name := strings.Trim(field, "{}")
		switch position, err := strconv.ParseUint(name, 10, 16); {
		case field == "{{" || field == "}}":
			return jinja.NewString(field[1:])
		case name == "":
			used++
			return c.given(used, "")
		case err == nil:
			return c.given(int(position)+1, "")
		}
		return c.given(len(c.args), name)
	})
}
