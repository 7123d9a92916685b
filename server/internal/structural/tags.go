package structural

import (
	"slices"
	"strings"

	"hunch/internal/grammar"
	"hunch/internal/grammar/schema"
	"hunch/server/internal/wire"
)

// maxTriggers bounds work that grows with their square.
const maxTriggers = 32

// tag is a text and what must follow it.
type tag struct {
	begin string
	rest  *grammar.Rule
}

func (t tag) whole() *grammar.Rule { return grammar.Sequence(grammar.Text(t.begin), t.rest) }

func (r *reader) tag(o wire.Object) tag {
	o.Require("end")
	begin, ends := wire.Required[string](o, "begin"), takeTexts(o, "end")
	end, _ := grammar.OneOf(ends) // They are UTF-8, and too many are refused when they are compiled.
	if end == nil {
		o.Refuse("end", "must be a string, or a list of some")
	}
	content := r.child(o, "content", slices.DeleteFunc(ends, func(end string) bool { return end == "" }))
	return tag{begin, grammar.Sequence(content, end)}
}

// tagList is what the formats with several tags share.
type tagList struct {
	tags                       []tag
	atLeastOne, stopAfterFirst bool
}

func (r *reader) tagList(o wire.Object) (l tagList) {
	o.Require("tags")
	o.EachObject("tags", o.Take("tags"), func(t wire.Object) {
		l.tags = append(l.tags, r.tag(t))
		t.RefuseRest(wire.Unread{"type": {`"tag"`}})
	})
	l.atLeastOne, l.stopAfterFirst = wire.Field(o, "at_least_one", false), wire.Field(o, "stop_after_first", false)
	return l
}

func (l tagList) anyTag() *grammar.Rule {
	var each []*grammar.Rule
	for _, t := range l.tags {
		each = append(each, t.whole())
	}
	return grammar.Choice(each...)
}

func (r *reader) separated(o wire.Object) *grammar.Rule {
	l, separator := r.tagList(o), grammar.Text(wire.Required[string](o, "separator"))
	rule := l.anyTag()
	if !l.stopAfterFirst {
		rule = grammar.Sequence(rule, grammar.Repeat(grammar.Sequence(separator, rule), 0, grammar.Unbounded))
	}
	if l.atLeastOne {
		return rule
	}
	return grammar.Optional(rule)
}

func (r *reader) triggered(o wire.Object, ends []string) *grammar.Rule {
	return r.tagList(o).amidText(o, append(takeTexts(o, "excludes"), ends...))
}

// older reads the form that has only triggers, and a schema for each tag.
func (r *reader) older(o wire.Object) *grammar.Rule {
	var l tagList
	o.EachObject("structures", o.Take("structures"), func(s wire.Object) {
		content := r.compile(s, "schema", func() (*grammar.Rule, error) {
			if written := s.Take("schema"); written != nil {
				return schema.Parse(written)
			}
			return schema.Parse([]byte("{}"))
		})
		begin, end := wire.Required[string](s, "begin"), wire.Required[string](s, "end")
		l.tags = append(l.tags, tag{begin, grammar.Sequence(content, grammar.Text(end))})
		s.RefuseRest(nil)
	})
	return l.amidText(o, nil)
}

// amidText is free text in which each of o's triggers begins one of the tags.
func (l tagList) amidText(o wire.Object, excluded []string) *grammar.Rule {
	o.Require("triggers")
	triggers := takeTexts(o, "triggers")
	if len(triggers) > maxTriggers {
		o.Refuse("triggers", "holds %d, over the limit of %d: use a start that they share", len(triggers), maxTriggers)
		return nil
	}
	rests := make([][]*grammar.Rule, len(triggers))
	for _, t := range l.tags {
		i := slices.IndexFunc(triggers, func(trigger string) bool { return strings.HasPrefix(t.begin, trigger) })
		if i < 0 {
			o.Refuse("triggers", "has none that begins the tag %.64q", t.begin)
			return nil
		}
		rests[i] = append(rests[i], grammar.Sequence(grammar.Text(t.begin[len(triggers[i]):]), t.rest))
	}
	avoided := slices.Concat(triggers, excluded)
	var each []*grammar.Rule
	for i, trigger := range triggers {
		lead := freeText(grammar.Through(trigger, avoided...))
		each = append(each, grammar.Sequence(lead, grammar.Choice(rests[i]...)))
	}
	next, end := grammar.Choice(each...), freeText(grammar.Avoiding(avoided...))
	all := grammar.Sequence(grammar.Repeat(next, 0, grammar.Unbounded), end)
	switch {
	case l.atLeastOne && l.stopAfterFirst:
		return l.anyTag()
	case l.atLeastOne:
		return grammar.Sequence(l.anyTag(), all)
	case l.stopAfterFirst:
		return grammar.Choice(next, end)
	}
	return all
}
