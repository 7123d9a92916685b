package turn

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

var pythonConstants = map[string]string{"True": "true", "False": "false", "None": "null"}

// readPythonValue passes on a literal as JSON, and reports whether it came to its end.
func (r *reading) readPythonValue() bool {
	switch r.span(space); {
	case r.seesAny(`"`, "'"):
		return r.readPythonString()
	case r.take("["):
		return r.readPythonItems("]", "[", "]", r.readPythonValue)
	case r.take("("):
		return r.readPythonItems(")", "[", "]", r.readPythonValue)
	case r.take("{"):
		return r.readPythonItems("}", "{", "}", r.readPythonMember)
	}
	value, ok := literalAsJSON(r.span(wordBytes))
	r.addArgumentText(value)
	return ok
}

// literalAsJSON takes a number or a constant, as Python or JSON spells it.
func literalAsJSON(word string) (value string, ok bool) {
	number, err := strconv.ParseFloat(word, 64)
	switch constant, named := pythonConstants[word]; {
	case named:
		word = constant
	case json.Valid([]byte(word)):
	case err == nil && !math.IsInf(number, 0) && !math.IsNaN(number): // such as .5
		word = strconv.FormatFloat(number, 'g', -1, 64)
	default:
		return "", false
	}
	return word, true
}

// readPythonItems reads them up to a closing bracket, and passes them on between two of JSON's.
func (r *reading) readPythonItems(closing, left, right string, readItem func() bool) bool {
	r.addArgumentText(left)
	for separator := ""; !r.words(closing); separator = ", " {
		if r.span(space); !r.more() {
			return false
		}
		r.addArgumentText(separator)
		if !readItem() || !r.words(",") && !r.ahead(func() bool { return r.words(closing) }) {
			return false
		}
	}
	r.addArgumentText(right)
	return true
}

func (r *reading) readPythonMember() bool {
	if !r.seesAny(`"`, "'") {
		r.addArgumentText(quoted(r.span(wordBytes))) // JSON has no other keys.
	} else if !r.readPythonString() {
		return false
	}
	if !r.words(":") {
		return false
	}
	r.addArgumentText(": ")
	return r.readPythonValue()
}

func (r *reading) readPythonString() bool {
	quote := string(r.next())
	if r.take(quote + quote) {
		quote = strings.Repeat(quote, 3)
	}
	r.addArgumentText(`"`)
	for !r.take(quote) {
		switch {
		case !r.more():
			return false
		case r.take(`\`):
			r.addArgumentText(r.readPythonEscape())
		default:
			r.addArguments(appendEscaped(nil, r.next())...)
		}
	}
	r.addArgumentText(`"`)
	return true
}

// readPythonEscape returns JSON's spelling of what follows a backslash.
func (r *reading) readPythonEscape() string {
	start := r.at
	switch {
	case r.takeAny(`"`, `\`, "b", "f", "n", "r", "t"), r.takeHex("u", 4):
		return `\` + r.since(start)
	case r.take("'"):
		return "'"
	case r.take("\n"):
		return ""
	case r.takeHex("x", 2), r.takeHex("U", 8):
		code, _ := strconv.ParseInt(r.since(start+1), 16, 32) // What is too large becomes U+FFFD.
		text := quoted(string(rune(code)))
		return text[1 : len(text)-1]
	}
	return `\\` // Python keeps a backslash that begins no escape.
}

func (r *reading) takeHex(letter string, digits int) bool {
	return r.try(func() bool {
		if !r.take(letter) || !r.has(digits-1) {
			return false
		}
		r.at += digits
		_, err := strconv.ParseUint(r.since(r.at-digits), 16, 32)
		return err == nil
	})
}
