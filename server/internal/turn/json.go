package turn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"hunch/internal/grammar"
)

// readJSONCall reads {"name": "f", "arguments": {...}}, with its members in any order, and reports whether a call
// began. Where no tag has marked it as one, an answer that merely has a "name" must not pass for a call.
func (r *reading) readJSONCall(marked bool) bool {
	if !r.words("{") {
		return false
	}
	var name, held string
	begun := false
	for more := true; more; more = r.words(",") {
		key, ok := r.readString()
		if !ok || !r.words(":") {
			break
		}
		r.span(space)
		// Models of every syntax use both words.
		isArguments := (key == "arguments" || key == "parameters") && !begun && held == ""
		switch {
		case key == "name" && name == "":
			if name, _ = r.readString(); !r.callable(name) {
				return false
			}
		case isArguments && name != "" && r.sees("{"):
			r.beginCall(name)
			r.readJSONArguments()
			begun = true
		case isArguments:
			if held, ok = r.readHeldArguments(); !ok {
				return false
			}
		default:
			r.readValue(func(...byte) {})
		}
	}
	if closed := r.words("}"); begun || !closed || name == "" || held == "" && !marked {
		return begun
	}
	r.beginCall(name)
	r.addArgumentText(cmp.Or(held, "{}"))
	return true
}

func (r *reading) readJSONArguments() { r.broken = !r.readValue(r.addArguments) }

// readHeldArguments reads those that cannot be passed on as they come: before the name, or inside a string.
func (r *reading) readHeldArguments() (arguments string, ok bool) {
	start := r.at
	r.readValue(func(...byte) {})
	if arguments = r.since(start); json.Unmarshal([]byte(arguments), &arguments) == nil {
		if arguments = strings.Trim(arguments, space); arguments == "" || arguments == "null" {
			return "{}", true
		}
	}
	return arguments, strings.HasPrefix(arguments, "{") && json.Valid([]byte(arguments))
}

// readString reads one of JSON, after any white space.
func (r *reading) readString() (text string, ok bool) {
	r.span(space)
	start := r.at
	ok = r.sees(`"`) && r.readValue(func(...byte) {}) && json.Unmarshal(r.text[start:r.at], &text) == nil
	return text, ok
}

// readValue passes on a JSON value, and reports whether it came to its end. It follows only strings and brackets. A tag
// outside a string ends a value whose brackets do not match.
func (r *reading) readValue(pass func(...byte)) bool {
	if !r.seesAny("{", "[", `"`) {
		pass([]byte(r.span(wordBytes))...)
		return true
	}
	depth, inString := 0, false
	for r.more() && (inString || !r.seesAny(r.syntax.tags...)) {
		b := r.next()
		switch pass(b); {
		case b == '"':
			inString = !inString
		case inString && b == '\\' && r.more():
			pass(r.next())
		case inString:
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		}
		if depth == 0 && !inString {
			return true
		}
	}
	return false
}

// wordBytes make up numbers, constants and names.
const wordBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.+-"

// readJSONList reads a list of calls, each as [reading.readJSONCall] does.
func (r *reading) readJSONList(marked bool) (begun bool) {
	before := "["
	for r.try(func() bool { return r.words(before) && r.readJSONCall(marked) }) {
		begun, before = true, ","
	}
	if begun {
		r.closing("]")
	}
	return begun
}

// appendEscaped adds a byte of a text to a JSON string.
func appendEscaped(out []byte, b byte) []byte {
	if i := strings.IndexByte("\"\\\n\r\t", b); i >= 0 {
		return append(out, '\\', `"\nrt`[i])
	}
	if b < ' ' {
		return fmt.Appendf(out, `\u%04x`, b)
	}
	return append(out, b)
}

// quoted escapes no more than it must, as a model would.
func quoted(text string) string {
	out := []byte{'"'}
	for i := range len(text) {
		out = appendEscaped(out, text[i])
	}
	return string(append(out, '"'))
}

// jsonGap is the white space between the members of a call, which a model may put on lines of their own.
var jsonGap = grammar.Choice(blank, grammar.Sequence(grammar.Text("\n"), grammar.Repeat(grammar.Text(" "), 0, 8)))

// jsonCall is the grammar of [reading.readJSONCall]. key names the arguments, and first comes before the name.
func jsonCall(tools []callee, key string, first *grammar.Rule) *grammar.Rule {
	call := anyOf(tools, func(tool callee) *grammar.Rule {
		return grammar.Sequence(
			grammar.Text(quoted(tool.name)+","), jsonGap, grammar.Text(quoted(key)+":"), blank, tool.arguments)
	})
	return grammar.Sequence(
		grammar.Text("{"), jsonGap, first, grammar.Text(`"name":`), blank, call, jsonGap, grammar.Text("}"))
}
