package notation

import (
	"fmt"

	"hunch/internal/grammar"
	"hunch/internal/grammar/regex"
	"hunch/internal/grammar/schema"
)

// builder makes rules of the definitions that the start leads to.
type builder struct {
	*source
	definitions map[string]*definition
	// gap is what %ignore allows around terminals, and nil without it.
	gap *grammar.Rule

	rules   map[string]*grammar.Rule // by name and arguments
	pending []func()                 // so that a long chain of rules takes no stack
	lexicon regex.Lexicon
	tokens  map[string]token // by pattern
	work    int
	schemas grammar.Tally
}

// scope has the arguments of a template.
type scope map[string]*grammar.Rule

func build(s *source, definitions map[string]*definition, start *expression, ignored []*expression) *grammar.Rule {
	b := &builder{
		source: s, definitions: definitions,
		rules: map[string]*grammar.Rule{}, lexicon: regex.NewLexicon(), tokens: map[string]token{},
	}
	if len(ignored) > 0 {
		b.gap = b.gapOf(ignored)
	}
	rule := b.rule(start, nil)
	for i := 0; i < len(b.pending) && b.err == nil; i++ {
		b.pending[i]()
	}
	if b.gap != nil {
		rule = grammar.Sequence(b.gap, rule)
	}
	return grammar.Took(rule, b.work/workPerStep+len(s.text)/workPerStep+b.lexicon.Steps()+b.schemas.Steps())
}

func (b *builder) spend(work, at int) bool {
	if b.work += work; b.work > maxWork {
		b.fail(at, "the grammar is too large once its terminals and templates are written out: use rules for them")
	}
	return b.err == nil
}

func (b *builder) rule(e *expression, in scope) *grammar.Rule {
	const workOfARule = 2
	if !b.spend(workOfARule+len(e.text), e.at) {
		return grammar.Choice()
	}
	parts := make([]*grammar.Rule, len(e.parts))
	for i, part := range e.parts {
		parts[i] = b.rule(part, in)
	}
	switch e.kind {
	case literal:
		if e.text == "" {
			return grammar.Sequence()
		}
		return b.spaced(token{rule: grammar.Text(e.text)})
	case tag:
		return b.spaced(token{rule: grammar.Tag(e.text)})
	case pattern:
		t, _ := b.token(e)
		return b.spaced(t)
	case document:
		return b.spaced(token{rule: b.document(e)})
	case sequence:
		return grammar.Sequence(parts...)
	case choice:
		return grammar.Choice(parts...)
	case repeat:
		return grammar.Repeat(parts[0], e.least, e.most)
	}
	if argument := in[e.text]; argument != nil && len(parts) == 0 {
		return argument
	}
	return b.named(e, parts)
}

func (b *builder) document(e *expression) *grammar.Rule {
	if b.err != nil {
		return grammar.Choice()
	}
	rule, err := b.schemas.Add(schema.Parse([]byte(e.text)))
	if err != nil {
		b.fail(e.at, "in this schema: %v", err)
	}
	return rule
}

func (b *builder) named(e *expression, arguments []*grammar.Rule) *grammar.Rule {
	d := b.lookUp(e)
	if d == nil {
		return grammar.Choice()
	}
	key, in := e.text, scope{}
	for i, argument := range arguments {
		key += fmt.Sprintf(" %p", argument)
		in[d.parameters[i]] = argument
	}
	if rule := b.rules[key]; rule != nil {
		return rule
	}
	const workOfAName = 16
	b.spend(workOfAName, e.at)
	rule, define := grammar.Forward()
	b.rules[key], b.pending = rule, append(b.pending, func() { define(b.body(e, d, in)) })
	return rule
}

func (b *builder) lookUp(e *expression) *definition {
	d := b.definitions[e.text]
	switch _, inCommon := common[e.text]; {
	case d == nil && inCommon:
		b.fail(e.at, "%s is not defined: define it, or in Lark add %%import common.%[1]s", e.text)
	case d == nil:
		b.fail(e.at, "%.40s is not defined: define it, or put it in quotes if it is text", e.text)
	case len(d.parameters) != len(e.parts):
		b.fail(e.at, "%.40s takes %d arguments, and has %d here", e.text, len(d.parameters), len(e.parts))
	default:
		return d
	}
	return nil
}

// body lets a name in capitals stand for a rule where that makes no difference, which is without %ignore.
func (b *builder) body(use *expression, d *definition, in scope) *grammar.Rule {
	if d.terminal {
		if t, regular := b.token(use); regular {
			return b.spaced(t)
		} else if b.gap != nil {
			b.fail(d.at, "%.40s %s", use.text, notRegular)
		}
	}
	return b.rule(d.body, in)
}
