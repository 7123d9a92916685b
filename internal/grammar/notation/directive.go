package notation

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	directiveName = regexp.MustCompile(`^%\w*`)
	importOne     = regexp.MustCompile(`^common\.(\w+)(?:\s*->\s*(\w+))?`)
	importMany    = regexp.MustCompile(`^common\s*\(([\w\s,]+)\)`)
)

func (p *parser) directive() {
	at := p.at
	switch directive := p.match(directiveName)[0]; directive {
	case "%ignore":
		p.ignored = append(p.ignored, p.choice())
		p.endStatement()
	case "%import":
		p.imports(at)
	case "%override", "%extend":
		name, d := p.definition()
		if earlier := p.definitions[name]; earlier == nil {
			p.fail(at, "%.40s is not defined above: leave out %s", name, directive)
		} else if directive == "%extend" {
			d.body = &expression{kind: choice, at: at, parts: []*expression{earlier.body, d.body}}
		}
		p.definitions[name] = d
	case "%declare":
		p.fail(at, "a terminal from %%declare has no text that a model could write: define it")
	default:
		p.fail(at, "%.40s is not supported: the directives are %%import, %%ignore, %%override and %%extend", directive)
	}
}

func (p *parser) imports(at int) {
	if one := p.match(importOne); one != nil && one[2] != "" {
		p.importAs(one[1], one[2], at)
	} else if one != nil {
		p.importAs(one[1], one[1], at)
	} else if many := p.match(importMany); many != nil {
		for name := range strings.FieldsSeq(strings.ReplaceAll(many[1], ",", " ")) {
			p.importAs(name, name, at)
		}
	} else {
		p.fail(at, "only terminals of common can be imported, as in %%import common.INT: paste in any others")
	}
}

func (p *parser) importAs(name, alias string, at int) {
	text, known := common[name]
	if !known && p.err == nil {
		p.fail(at, "common has no %.40s: it has %s", name, strings.Join(slices.Sorted(maps.Keys(common)), ", "))
	}
	if earlier := p.definitions[alias]; earlier == nil || earlier.body == nil || earlier.body.text != text {
		p.define(alias, &definition{at: at, terminal: true, body: &expression{kind: pattern, at: at, text: text}})
	}
}

const (
	exponent = `[eE][+-]?\d+`
	decimal  = `(?:\d+\.\d*|\.\d+)`
	float    = `(?:\d+` + exponent + `|` + decimal + `(?:` + exponent + `)?)`
	number   = `(?:\d+|` + decimal + `)(?:` + exponent + `)?`
)

// common has the texts of the terminals in Lark's library of that name.
var common = map[string]string{
	"DIGIT":          `\d`,
	"HEXDIGIT":       `[[:xdigit:]]`,
	"INT":            `\d+`,
	"SIGNED_INT":     `[+-]?\d+`,
	"DECIMAL":        decimal,
	"_EXP":           exponent,
	"FLOAT":          float,
	"SIGNED_FLOAT":   `[+-]?` + float,
	"NUMBER":         number,
	"SIGNED_NUMBER":  `[+-]?` + number,
	"ESCAPED_STRING": `"(?:[^"\\\n]|\\.)*"`,
	"LCASE_LETTER":   `[a-z]`,
	"UCASE_LETTER":   `[A-Z]`,
	"LETTER":         `[A-Za-z]`,
	"WORD":           `[A-Za-z]+`,
	"CNAME":          `[A-Za-z_]\w*`,
	"WS_INLINE":      `[ \t]+`,
	"WS":             `[ \t\n\f\r]+`,
	"CR":             `\r`,
	"LF":             `\n`,
	"NEWLINE":        `(?:\r?\n)+`,
	"SH_COMMENT":     `#.*`,
	"CPP_COMMENT":    `//.*`,
	"SQL_COMMENT":    `--.*`,
	"C_COMMENT":      `/\*(?:\**[^*/]|/)*\*+/`,
}
