package chat

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/ardanlabs/jinja"
)

// isSpace is Python's idea of white space, which adds the four ASCII separators to Unicode's.
func isSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

// str is Python's str, with Jinja's empty string for what is undefined.
func str(value jinja.Value) (string, error) {
	switch {
	case value.IsString():
		return value.AsString(), nil
	case value.IsUndefined():
		return "", nil
	}
	repr := notation{scalar: scalarRepr, itemSep: ", ", keySep: ": "}
	return repr.format(value)
}

func strs(values []jinja.Value) (texts []string, err error) {
	texts = make([]string, len(values))
	for i := 0; i < len(values) && err == nil; i++ {
		texts[i], err = str(values[i])
	}
	return texts, err
}

func scalarRepr(value jinja.Value) (string, error) {
	switch {
	case value.IsString():
		return stringRepr(value.AsString()), nil
	case value.IsFloat():
		return floatRepr(value.AsFloat()), nil
	case isHuge(value):
		return value.AsCallable().Name, nil
	}
	return value.String(), nil
}

func floatRepr(f float64) string {
	switch size := math.Abs(f); {
	case math.IsInf(f, 0):
		return strings.TrimPrefix(strings.ToLower(fmt.Sprint(f)), "+")
	case size != 0 && size < 1e-4, size >= 1e16:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

func stringRepr(s string) string {
	quote := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		quote = '"'
	}
	out := []byte{byte(quote)}
	for _, r := range s {
		switch i := strings.IndexRune("\\\n\r\t", r); {
		case i >= 0:
			out = append(out, '\\', `\nrt`[i])
		case r == quote:
			out = append(out, '\\', byte(quote))
		case unicode.IsPrint(r):
			out = append(out, string(r)...)
		case r <= 0xff:
			out = fmt.Appendf(out, `\x%02x`, r)
		case r <= 0xffff:
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = fmt.Appendf(out, `\U%08x`, r)
		}
	}
	return string(append(out, byte(quote)))
}

// timeLayouts holds the directives of strftime in the C locale. Python's clock has no zone, so %z and %Z are empty.
var timeLayouts = map[string]string{
	"a": "Mon", "A": "Monday", "b": "Jan", "B": "January", "c": "Mon Jan _2 15:04:05 2006", "d": "02", "-d": "2",
	"D": "01/02/06", "e": "_2", "F": "2006-01-02", "H": "15", "I": "03", "-I": "3", "j": "002", "m": "01", "-m": "1",
	"M": "04", "p": "PM", "R": "15:04", "S": "05", "T": "15:04:05", "x": "01/02/06", "X": "15:04:05", "y": "06",
	"Y": "2006", "z": "", "Z": "", "%": "%",
}

// strftime formats each directive alone. As part of one Go layout, text such as "1" or "Mon" would be replaced too.
func strftime(now time.Time, format string) (string, error) {
	var out strings.Builder
	for {
		text, rest, found := strings.Cut(format, "%")
		out.WriteString(text)
		if !found {
			return out.String(), nil
		}
		length := 1
		if strings.HasPrefix(rest, "-") {
			length = 2
		}
		directive := rest[:min(length, len(rest))]
		layout, ok := timeLayouts[directive]
		if !ok {
			return "", fmt.Errorf("the directive %%%s is not supported", directive)
		}
		out.WriteString(now.Format(layout))
		format = rest[length:]
	}
}
