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
	a := adapter{line: 1}
	for _, t := range tags {
		if t.line > a.line {
			a.write("{# " + strings.Repeat("\n", t.line-a.line) + "#}")
			a.line = t.line
		}
		if a.tokens = t.tokens; t.statement {
			a.statement()
			a.accept(":")
		} else {
			a.write(printed(a.tuple(a.expression)))
		}
		if len(a.tokens) > 0 {
			a.unexpected("the end of the tag")
		}
		if a.err != nil {
			return "", fmt.Errorf("line %d: %w", a.line, a.err)
		}
	}
	if b := a.open; b != nil {
		return "", fmt.Errorf("line %d: %s has no end%[2]s", b.line, b.keyword)
	}
	return strings.Join(a.pieces, ""), nil
}

type adapter struct {
	rewriter
	line, temporaries int
	pieces            []string
	open              *block
}

// block is a statement that waits for its end.
type block struct {
	outer        *block
	keyword, end string
	line         int
	// locals are the variables that a loop's body sets. before and eachPass are its pieces that save and restore them.
	locals           []string
	before, eachPass int
}

func (a *adapter) write(piece string) (index int) {
	a.pieces = append(a.pieces, piece)
	return len(a.pieces) - 1
}

func (a *adapter) temporary() string {
	a.temporaries++
	return fmt.Sprint("hunch_", a.temporaries)
}

func statement(words ...string) string  { return "{% " + strings.Join(words, " ") + " %}" }
func assignment(to, code string) string { return statement("set", to, "=", code) }
func printed(t term) string             { return "{{ " + invoke(printValue, t.code).code + " }}" }
func hook(name string) string           { return "{{ " + name + "() }}" }

// begin opens a block, which the piece end will close.
func (a *adapter) begin(keyword, end string) {
	a.open = &block{outer: a.open, keyword: keyword, end: end, line: a.line}
}

func (a *adapter) statement() {
	switch keyword := a.name(); keyword {
	case "if":
		a.begin(keyword, statement("endif"))
		fallthrough
	case "elif":
		a.write(statement(keyword, a.tuple(a.expression).code))
	case "else", "break", "continue":
		a.write(statement(keyword))
	case "generation":
		a.begin(keyword, "")
	case "set":
		a.set()
	case "filter":
		text := a.capture()
		a.begin(keyword, statement("endset")+printed(a.filters(a.filter(text))))
	case "for":
		a.loop()
	case "macro":
		a.macro()
	case "call":
		a.begin(keyword, statement("endcall"))
		a.write(statement(invoke(keyword, a.arguments()...).code, a.expression().code))
	default:
		a.end(keyword)
	}
}

func (a *adapter) end(keyword string) {
	switch opening, isEnd := strings.CutPrefix(keyword, "end"); {
	case !isEnd:
		a.fail("the statement %s is not supported", keyword)
	case a.open == nil:
		a.fail("%s has nothing to end", keyword)
	case a.open.keyword != opening:
		a.fail("%s comes before the end of the %s of line %d", keyword, a.open.keyword, a.open.line)
	default:
		a.write(a.open.end)
		a.open = a.open.outer
	}
}

// capture sends what is printed, up to an endset, to the variable that it returns.
func (a *adapter) capture() term {
	name := a.temporary()
	a.write(statement("set", name))
	return term{code: name}
}

func (a *adapter) set() {
	value := a.temporary()
	assignments := a.targets(value)
	if a.accept("=") {
		a.write(assignment(value, a.tuple(a.expression).code) + assignments)
		return
	}
	text := a.filters(a.capture())
	a.begin("set", statement("endset")+assignment(value, text.code)+assignments)
}

// targets reads the left side of an assignment, and returns the statements that assign value to it.
func (a *adapter) targets(value string) (assignments string) {
	if a.accept("(") {
		defer a.expect(")")
	}
	if a.peek(1) != "," {
		return assignment(a.target(), value)
	}
	for i, more := 0, true; more; i, more = i+1, a.accept(",") && !a.at(")", "=", "in") {
		assignments += assignment(a.target(), fmt.Sprintf("%s[%d]", value, i))
	}
	return assignments
}

func (a *adapter) target() string {
	name := a.name()
	if a.accept(".") {
		return name + "." + a.name()
	}
	a.keepLocal(name)
	return name
}

// keepLocal starts each pass of a loop from a variable's value outside it, as Jinja does. The engine would keep the
// last pass's.
func (a *adapter) keepLocal(name string) {
	b := a.open
	for b != nil && !slices.Contains([]string{"for", "macro", "call"}, b.keyword) {
		b = b.outer
	}
	if b != nil && b.keyword == "for" && !slices.Contains(b.locals, name) {
		saved := a.temporary()
		b.locals = append(b.locals, name)
		a.pieces[b.before] += assignment(saved, name)
		a.pieces[b.eachPass] += assignment(name, saved)
	}
}

// loop unpacks and filters for the engine, whose own conditions see only one of several targets.
func (a *adapter) loop() {
	item := a.temporary()
	unpack := a.targets(item)
	a.expect("in")
	items := invoke(filterPrefix+"list", a.tuple(a.or).code).code
	if a.accept("if") {
		kept := a.temporary()
		a.write(assignment(kept, "[]") + statement("for", item, "in", items) + hook(enterLoop) + unpack +
			statement("if", a.expression().code) + assignment(item, invoke(kept+".append", item).code) +
			statement("endif") + statement("endfor"))
		items = kept
	}
	a.begin("for", statement("endfor"))
	a.open.before = a.write("")
	a.open.eachPass = a.write(statement("for", item, "in", items) + hook(enterLoop))
	a.write(unpack)
}

// macro moves default values into the body, because the engine cuts the parameters at every comma.
func (a *adapter) macro() {
	const absent = `"` + hidden + `absent"`
	var parameters []string
	name, defaults := a.name(), ""
	a.expect("(")
	a.each(")", func() {
		parameter := a.name()
		if a.accept("=") {
			value := fmt.Sprintf("%s if %s == %s else %[2]s", a.expression().code, parameter, absent)
			defaults += assignment(parameter, value)
			parameter += "=" + absent
		}
		parameters = append(parameters, parameter)
	})
	a.begin("macro", hook(leaveMacro)+statement("endmacro"))
	a.write(statement("macro", invoke(name, parameters...).code) + hook(enterMacro) + defaults)
}
