package turn

import (
	"slices"

	"hunch/internal/grammar"
)

// callRules are the grammars of a plan's calls.
type callRules struct {
	*Syntax
	one bool
	// after is a group that follows its opening, rest what may follow that, and alone a reply of nothing but calls.
	after, rest, alone *grammar.Rule
}

func (p Plan) callRules(refuse Refuse) (*callRules, error) {
	tools, err := p.callees(refuse)
	if err != nil {
		return nil, err
	}
	c := &callRules{Syntax: p.Syntax, one: p.OneCall, after: p.Syntax.group(tools, p.OneCall), rest: pad}
	opening := anyOf(c.openings, grammar.Tag)
	if c.repeats && !c.one {
		more := grammar.Repeat(grammar.Sequence(pad, opening, c.after), 0, grammar.Unbounded)
		c.rest = grammar.Sequence(more, pad)
	}
	if c.one {
		c.rest = grammar.Sequence()
	}
	if c.untagged != nil {
		opening = grammar.Optional(opening)
	}
	c.alone = grammar.Sequence(pad, opening, c.after, c.rest)
	return c, nil
}

func (p Plan) callees(refuse Refuse) ([]callee, error) {
	free, err := p.Syntax.arguments([]byte(`{"type":"object"}`))
	if err != nil {
		return nil, err
	}
	tools, held := make([]callee, len(p.Tools)), grammar.Tally{}
	for i, tool := range p.Tools {
		if !p.Syntax.name.fits(tool.Name) {
			return nil, refuse("tools", "tools has %.64q, which cannot be called in this model's syntax, where a "+
				"name has none of %q: rename it", tool.Name, p.Syntax.name)
		}
		if tools[i] = (callee{tool.Name, free}); !tool.Strict && !p.MustCall {
			continue
		}
		if tools[i].arguments, err = held.Add(p.Syntax.argumentsOf(tool)); err != nil {
			return nil, refuse(tool.Field, "%s, of the tool %.64q, cannot be enforced: %v", tool.Field, tool.Name, err)
		}
	}
	return tools, nil
}

// amidText is free text in which whatever opens a call is followed by one. It is none of the misread texts.
func (c *callRules) amidText(misread []*grammar.Rule) *grammar.Rule {
	if c.untagged != nil {
		between := grammar.Repeat(grammar.Choice(spaceChar, grammar.Text(";")), 0, grammar.Unbounded)
		misread = append(misread, grammar.Sequence(between, c.untagged, grammar.Anything()))
	}
	prose := func(text *grammar.Rule) *grammar.Rule { return grammar.Without(text, grammar.Choice(misread...)) }

	lead, end := prose(throughFirst(c.openings)), prose(grammar.Avoiding(c.openings...))
	if c.untagged != nil {
		lead = grammar.Choice(lead, pad)
	}
	group := grammar.Sequence(lead, c.after)
	if c.one {
		return grammar.Choice(group, end)
	}
	return grammar.Sequence(grammar.Repeat(group, 0, grammar.Unbounded), end)
}

// endingThought is a thought that is never closed, and ends in calls.
func (c *callRules) endingThought(closings []string) *grammar.Rule {
	return grammar.Sequence(throughFirst(c.openings, closings...), c.after, c.rest)
}

// throughFirst is any text that ends with the first of the tags to occur, and has none of those to be avoided.
func throughFirst(tags []string, avoided ...string) *grammar.Rule {
	others := slices.Concat(tags, avoided)
	return anyOf(tags, func(tag string) *grammar.Rule { return grammar.Through(tag, others...) })
}
