package chat

import (
	"fmt"
	"slices"
	"strings"
)

// adapt rewrites a template so that the engine gives what Jinja gives. The result has only tags, on their original
// lines, and no text between them: the engine's white space control reaches across neighbouring tags, and so must
// find nothing to trim.
func adapt(source string) (string, error) {
	tags, err := scan(source)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	line := 1
	for i, t := range tags {
		if t.line > line {
			out.WriteString("{# " + strings.Repeat("\n", t.line-line) + "#}")
			line = t.line
		}
		code, err := t.code()
		if err != nil {
			return "", fmt.Errorf("line %d: %w", line, err)
		}
		switch t.keyword() {
		case "":
			fmt.Fprintf(&out, "{{ (%s) | %s }}", code, printFilter)
		case "macro":
			fmt.Fprintf(&out, "{%% %s %%}{{ %s() }}", code, enterMacro)
		case "endmacro":
			fmt.Fprintf(&out, "{{ %s() }}{%% %s %%}", leaveMacro, code)
		case "for":
			writeLoop(&out, code, loopLocals(tags[i:]))
		default:
			fmt.Fprintf(&out, "{%% %s %%}", code)
		}
	}
	return out.String(), nil
}

func (t tag) keyword() string {
	if t.statement {
		return t.tokens[0]
	}
	return ""
}

func (t tag) token(i int) string {
	if i < len(t.tokens) {
		return t.tokens[i]
	}
	return ""
}

// code returns the inside of the tag, with our filters in place of the engine's filters, methods and tests.
func (t tag) code() (string, error) {
	var words []string
	for i := 0; i < len(t.tokens); i++ {
		if err := t.checkFilter(i); err != nil {
			return "", err
		}
		name, length := "", 2
		switch next := t.token(i + 1); {
		case t.tokens[i] == "|":
			name = filterPrefix + next
		case t.tokens[i] == "." && t.token(i+2) == "(":
			name = methodPrefix + next
		case t.tokens[i] == "is" && next == "not":
			name, length = testPrefix+"not_"+t.token(i+2), 3
		case t.tokens[i] == "is":
			name = testPrefix + next
		}
		if _, ok := overrides[name]; ok {
			words = append(words, " | ", name)
			i += length - 1
		} else if t.tokens[i] == "." || i == 0 || t.tokens[i-1] == "." {
			words = append(words, t.tokens[i]) // The engine reads "set a.b" only without spaces.
		} else {
			words = append(words, " ", t.tokens[i])
		}
	}
	return strings.Join(words, ""), nil
}

// checkFilter refuses filter arguments that the engine would ignore without a word.
func (t tag) checkFilter(i int) error {
	if t.tokens[i] != "|" || t.token(i+2) != "(" {
		return nil
	}
	switch name, first := t.token(i+1), t.token(i+3); name {
	case "map":
		if first != "attribute" {
			return fmt.Errorf("the filter map(%s) is not supported, only map(attribute=...)", first)
		}
	case "sort", "unique", "min", "max", "sum":
		if first != ")" && first != "reverse" {
			return fmt.Errorf("the filter %s with the argument %s is not supported", name, first)
		}
	}
	return nil
}

// loopLocals returns the variables that the body of a loop sets. tags starts at the loop.
func loopLocals(tags []tag) []string {
	targets := tags[0].tokens[:max(slices.Index(tags[0].tokens, "in"), 0)]
	var names []string
	depth := 0
	for _, t := range tags {
		switch name := t.token(1); t.keyword() {
		case "for":
			depth++
		case "endfor":
			depth--
		case "set":
			if depth == 1 && t.token(2) != "." && !slices.Contains(targets, name) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		if depth == 0 {
			break
		}
	}
	return names
}

// writeLoop starts each pass from the values outside the loop, as Jinja does. The engine would keep the last pass's.
func writeLoop(out *strings.Builder, code string, locals []string) {
	saved := fmt.Sprintf("hunch_outer_%d_", out.Len())
	for _, name := range locals {
		fmt.Fprintf(out, "{%% set %s = %s %%}", saved+name, name)
	}
	fmt.Fprintf(out, "{%% %s %%}{{ %s() }}", code, enterLoop)
	for _, name := range locals {
		fmt.Fprintf(out, "{%% set %s = %s %%}", name, saved+name)
	}
}
