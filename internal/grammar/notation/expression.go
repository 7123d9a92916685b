package notation

import (
	"regexp"
	"strconv"

	"hunch/internal/grammar"
)

var (
	ebnfReference = regexp.MustCompile(`^` + ebnfName)
	larkReference = regexp.MustCompile(`^` + larkName)
	alias         = regexp.MustCompile(`^->\s*` + larkName)
	arguments     = regexp.MustCompile(`^\{\s*[^\s\d,}]`)
	specialToken  = regexp.MustCompile(`^<[^\s<>]+>`)
	// Older Lark grammars for vLLM have EBNF's classes, which start as no optional part does.
	classInLark = regexp.MustCompile(`^\[(?:[\d^\\]|a-z|A-Z)`)

	counts     = regexp.MustCompile(`^\{\s*(\d*)\s*(,?)\s*(\d*|-1)\s*\}`)
	larkCounts = regexp.MustCompile(`^~\s*(\d+)(?:\s*(\.\.)\s*(\d+))?`)
)

// refused is tried where no part of an expression starts, and for what would pass as one.
var refused = []struct {
	form  *regexp.Regexp
	cause string
}{
	{regexp.MustCompile(`^!?<\[`), "tokens cannot be given by their ids: write a special token by name, as <|name|>"},
	{regexp.MustCompile(`^!<`), "a token cannot be negated: use a class of characters, which has no special token"},
	{regexp.MustCompile(`^<[^\s<>]+>\s*::=`), "names have no angle brackets: write name ::= ..."},
	{
		regexp.MustCompile(`^(?:(?:Token)?TagDispatch|(?:Exclude)?Token|Regex|Substring)\(`),
		"xgrammar's macros are not supported: write out their rules",
	},
}

func (p *parser) choice() *expression {
	e := &expression{kind: choice, at: p.at, parts: []*expression{p.sequence()}}
	for p.take("|") {
		e.parts = append(e.parts, p.sequence())
	}
	return e.alone()
}

func (p *parser) sequence() *expression {
	e := &expression{kind: sequence, at: p.at}
	for !p.sequenceEnds() {
		e.parts = append(e.parts, p.repeats(p.atom()))
	}
	if at := p.at; p.lark && p.sees("->") && p.match(alias) == nil {
		p.fail(at, "an alias needs a name after ->")
	}
	return e.alone()
}

func (e *expression) alone() *expression {
	if len(e.parts) == 1 {
		return e.parts[0]
	}
	return e
}

func (p *parser) sequenceEnds() bool {
	return p.done() || p.sees("|") || p.sees(")") || p.sees("]") || p.sees("(=") ||
		p.lark && (p.sees("->") || p.sees("%") && !p.sees("%json")) || p.head().MatchString(p.rest())
}

func (p *parser) atom() *expression {
	at := p.at
	for _, r := range refused {
		if r.form.MatchString(p.rest()) {
			p.fail(at, "%s", r.cause)
		}
	}
	switch {
	case p.take("("):
		return p.enclosed(at, ")")
	case p.sees(`"`), p.sees("'"):
		return p.quoted()
	case p.sees("[") && (!p.lark || classInLark.MatchString(p.rest())):
		return p.class()
	case p.take("["):
		return &expression{kind: repeat, at: at, parts: []*expression{p.enclosed(at, "]")}, most: 1}
	case p.lark && p.sees("/"):
		return p.pattern()
	case p.lark && p.take("%json"):
		return p.document(at)
	case !p.lark && p.take("."):
		return &expression{kind: pattern, at: at, text: "[^]"}
	}
	if token := p.match(specialToken); token != nil {
		return &expression{kind: tag, at: at, text: token[0]}
	}
	return p.reference()
}

func (p *parser) reference() *expression {
	e, form, others := &expression{kind: reference, at: p.at}, ebnfReference, "[a class]"
	if p.lark {
		form, others = larkReference, "/a pattern/"
	}
	name := p.match(form)
	if name == nil {
		p.fail(e.at, `expected a name, "text", %s or (a group), and found %s`, others, p.shown())
		return e
	}
	if e.text = name[0]; p.lark && arguments.MatchString(p.rest()) {
		at := p.at
		p.descend(at)
		for more := p.take("{"); more; more = p.take(",") {
			e.parts = append(e.parts, p.atom())
		}
		p.ascend(at, "}")
	}
	return e
}

func (p *parser) enclosed(at int, closing string) *expression {
	p.descend(at)
	e := p.choice()
	p.ascend(at, closing)
	return e
}

func (p *parser) descend(at int) {
	if p.depth++; p.depth > maxDepth {
		p.fail(at, "groups are nested more than %d deep: make rules of the inner ones", maxDepth)
	}
}

func (p *parser) ascend(at int, closing string) {
	if p.depth--; !p.take(closing) {
		p.fail(at, "this %c is not closed: add %s before %s", p.text[at], closing, p.shown())
	}
}

// repeats takes one operator. A second needs parentheses, because x+? would not be lazy.
func (p *parser) repeats(body *expression) *expression {
	e := &expression{kind: repeat, at: p.at, parts: []*expression{body}, most: grammar.Unbounded}
	switch {
	case p.take("*"):
	case p.take("+"):
		e.least = 1
	case p.sees("?") && !p.head().MatchString(p.rest()):
		p.take("?")
		e.most = 1
	case p.sees("{"):
		e.least, e.most = p.counts(counts, "{2}, {2,} or {2,5}")
	case p.lark && p.sees("~"):
		e.least, e.most = p.counts(larkCounts, "~ 2 or ~ 2..5")
	default:
		return body
	}
	return e
}

func (p *parser) counts(form *regexp.Regexp, examples string) (least, most int) {
	at := p.at
	groups := p.match(form)
	if groups == nil || groups[1] == "" && groups[2] == "" || groups[2] == "" && groups[3] != "" {
		p.fail(at, "these counts cannot be read: write them like %s", examples)
		return 0, 0
	}
	least, _ = strconv.Atoi(groups[1]) // 0 if left out, and the largest int if too long
	most, _ = strconv.Atoi(groups[3])
	switch {
	case max(least, most) > maxCount:
		p.fail(at, "a count may be at most %d: use * or + instead", maxCount)
	case groups[2] == "":
		most = least
	case groups[3] == "", most < 0:
		most = grammar.Unbounded
	case most < least:
		p.fail(at, "the counts %d and %d are in the wrong order: swap them", least, most)
	}
	return least, most
}
