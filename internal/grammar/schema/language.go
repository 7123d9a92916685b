package schema

import (
	"sync"

	"hunch/internal/grammar"
	"hunch/internal/grammar/regex"
)

// language is the strings of a pattern or a format. Where validators differ on it, its narrow reading has only
// strings that all take, and its wide reading has all that any takes.
type language interface {
	rule(b *budget, sp spelling, wide bool) *grammar.Rule
	has(b *budget, text string, wide bool) bool
}

// pattern is read on first use, since one that constrains no value need not be enforceable.
type pattern struct {
	source  string
	at      *value
	rules   [spellingCount]*grammar.Rule
	matches map[string]bool
}

func (p *pattern) rule(b *budget, sp spelling, _ bool) *grammar.Rule {
	if p.rules[sp] == nil {
		p.rules[sp] = b.readPattern(p, sp)
	}
	return p.rules[sp]
}

func (p *pattern) has(b *budget, text string, _ bool) bool {
	found, known := p.matches[text]
	if !known {
		if p.matches == nil {
			p.matches = map[string]bool{}
		}
		found = b.matches(p.rule(b, raw, false), text)
		p.matches[text] = found
	}
	return found
}

// format is shared by all schemas.
type format struct {
	narrow, wide [spellingCount]func() *grammar.Rule
}

// newFormat takes the wide reading as a pattern, and the narrow one as patterns that must all match.
func newFormat(wide string, narrow ...string) *format {
	f := &format{}
	for sp := range spellingCount {
		f.wide[sp] = sync.OnceValue(func() *grammar.Rule { return mustParse(sp, wide) })
		f.narrow[sp] = sync.OnceValue(func() *grammar.Rule { return mustParse(sp, narrow...) })
	}
	return f
}

func mustParse(sp spelling, patterns ...string) (all *grammar.Rule) {
	for _, source := range patterns {
		rule, err := regex.Parse(source, regex.Options{Spell: sp.chars})
		if err != nil {
			panic(err)
		}
		all = intersect(all, rule)
	}
	return all
}

// intersect takes nil for a rule that is not there yet.
func intersect(a, b *grammar.Rule) *grammar.Rule {
	if a == nil {
		return b
	}
	return grammar.Both(a, b)
}

func (f *format) rule(_ *budget, sp spelling, wide bool) *grammar.Rule {
	if wide {
		return f.wide[sp]()
	}
	return f.narrow[sp]()
}

func (f *format) has(b *budget, text string, wide bool) bool {
	return b.matches(f.rule(b, raw, wide), text)
}
