package notation

import (
	"regexp"
	"strings"
	"unicode"
)

type parser struct {
	*source
	lark        bool
	definitions map[string]*definition
	ignored     []*expression
	depth       int
}

const (
	ebnfName = `[\pL\w-]+(?:\.[\w-]+)*`
	larkName = `[\pL_][\pL\w]*(?:-\w+)*`
)

// A head has a name, a template's parameters, and options. Lark's marks and priorities shape only its trees.
var (
	ebnfHead = regexp.MustCompile(`^(` + ebnfName + `)()(\[\w+(?:[=,][^\]\n]*)?\])?\s*::=`)
	larkHead = regexp.MustCompile(
		`^[?!]{0,2}(` + larkName + `)(?:\{([\w\s,]*)\})?(\[\w+(?:[=,][^\n:]*)?\])?(?:\.[+-]?\d+)?[ \t]*:(?::=)?`)
)

func (p *parser) head() *regexp.Regexp {
	if p.lark {
		return larkHead
	}
	return ebnfHead
}

// statements reads the whole text, and returns the rule to start from.
func (p *parser) statements() (start *expression) {
	first := ""
	for !p.done() {
		if p.lark && p.sees("%") {
			p.directive()
			continue
		}
		name, d := p.definition()
		if p.define(name, d); first == "" || p.definitions[first].terminal && !d.terminal {
			first = name
		}
	}
	name := "root"
	switch {
	case first == "":
		p.fail(0, `the grammar has no rule: write one as root ::= "text" (EBNF) or start: "text" (Lark)`)
	case p.lark && p.definitions["start"] != nil:
		name = "start"
	case p.lark:
		name = first
	case p.definitions[name] == nil:
		p.fail(0, "there is no rule root, which the whole output must match: add root ::= %.40s", first)
	}
	return &expression{kind: reference, text: name}
}

func (p *parser) definition() (name string, d *definition) {
	d = &definition{at: p.at}
	head := p.match(p.head())
	switch {
	case head == nil:
		p.fail(d.at, `expected a definition, name ::= ... (EBNF) or name: ... (Lark), and found %s`, p.shown())
		return "", d
	case p.lark && strings.HasSuffix(head[0], "::="):
		p.fail(d.at, "the grammar starts as Lark, and this definition is EBNF: write : for ::=")
	case head[3] != "":
		p.fail(d.at, "options of a rule, such as %.40s, are not supported: leave them out", head[3])
	}
	name = head[1]
	d.terminal = p.lark && strings.IndexFunc(strings.TrimLeft(name, "_"), unicode.IsUpper) == 0
	d.parameters = strings.Fields(strings.ReplaceAll(head[2], ",", " "))
	d.body = p.choice()
	if at := p.at; !p.lark && p.take("(=") {
		p.enclosed(at, ")") // xgrammar's hint of what follows a rule, which changes no text
	}
	p.endStatement()
	return name, d
}

func (p *parser) endStatement() {
	if p.sees(")") || p.sees("]") {
		p.fail(p.at, "this %c closes nothing: put it in quotes if it is text", p.rest()[0])
	}
}

func (p *parser) define(name string, d *definition) {
	if p.definitions[name] != nil {
		p.fail(d.at, "%.40s is defined twice: join the definitions with |", name)
	}
	p.definitions[name] = d
}
