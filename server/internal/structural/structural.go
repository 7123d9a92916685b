// Package structural reads structural tags: a format that is put together, in JSON, from texts, schemas and tags that
// free text can trigger. It takes the two forms that vLLM does.
package structural

import (
	"unicode/utf8"

	"hunch/internal/grammar"
	"hunch/internal/grammar/notation"
	"hunch/internal/grammar/regex"
	"hunch/internal/grammar/schema"
	"hunch/server/internal/wire"
)

// maxDepth bounds the nesting of its JSON.
const maxDepth = 200

// Format is that of a JSON object whose type is "structural_tag".
func Format(description []byte) *grammar.Format {
	text := string(description)
	return grammar.NewFormat(func() (*grammar.Rule, error) { return parse([]byte(text)) }, "structural tag", text)
}

// reader makes rules of objects. After a fault, which the objects record, its results mean nothing.
type reader struct{ parts grammar.Tally }

func parse(description []byte) (rule *grammar.Rule, err error) {
	o, err := wire.Parse(description)
	if err != nil {
		return nil, err
	}
	if wire.Value(description).Depth() > maxDepth {
		return nil, wire.BadRequest("", "it is nested more than %d deep: flatten it", maxDepth)
	}
	var r reader
	if o.Peek("structures") != nil {
		rule = r.older(o)
	} else {
		rule = r.child(o, "format", nil)
	}
	return rule, o.Finish(wire.Unread{"type": {`"structural_tag"`}})
}

func (r *reader) child(o wire.Object, name string, ends []string) *grammar.Rule {
	o.Require(name)
	return r.format(o.Child(name), ends)
}

// format reads one of any type. Free text in it must not hold the ends of the tag around it.
func (r *reader) format(o wire.Object, ends []string) *grammar.Rule {
	defer o.RefuseRest(wire.Unread{"style": {`"json"`}})
	elements := func() (parts []*grammar.Rule) {
		o.Require("elements")
		o.EachObject("elements", o.Take("elements"), func(e wire.Object) { parts = append(parts, r.format(e, ends)) })
		return parts
	}
	switch kind := wire.Required[string](o, "type"); kind {
	case "const_string":
		return grammar.Text(wire.Required[string](o, "value"))
	case "any_text":
		return freeText(grammar.Avoiding(append(takeTexts(o, "excludes"), ends...)...))
	case "json_schema":
		o.Require("json_schema")
		return r.compile(o, "json_schema", func() (*grammar.Rule, error) { return schema.Parse(o.Take("json_schema")) })
	case "regex":
		pattern := wire.Required[string](o, "pattern")
		return r.compile(o, "pattern", func() (*grammar.Rule, error) { return regex.Parse(pattern, regex.Options{}) })
	case "grammar":
		text := wire.Required[string](o, "grammar")
		return r.compile(o, "grammar", func() (*grammar.Rule, error) { return notation.Parse(text) })
	case "sequence":
		return grammar.Sequence(elements()...)
	case "or":
		return grammar.Choice(elements()...)
	case "optional":
		return grammar.Optional(r.child(o, "content", ends))
	case "star":
		return grammar.Repeat(r.child(o, "content", ends), 0, grammar.Unbounded)
	case "plus":
		return grammar.Repeat(r.child(o, "content", ends), 1, grammar.Unbounded)
	case "tag":
		return r.tag(o).whole()
	case "triggered_tags":
		return r.triggered(o, ends)
	case "tags_with_separator":
		return r.separated(o)
	default:
		o.Refuse("type", "is %.40q: use const_string, any_text, json_schema, regex, grammar, sequence, or, optional, "+
			"star, plus, tag, triggered_tags or tags_with_separator", kind)
		return nil
	}
}

func (r *reader) compile(o wire.Object, name string, read func() (*grammar.Rule, error)) *grammar.Rule {
	if o.Err() != nil {
		return nil
	}
	rule, err := r.parts.Add(read())
	if err != nil {
		o.Refuse(name, "is at fault: %v", err)
	}
	return rule
}

var anyText = grammar.Repeat(grammar.Chars(0, utf8.MaxRune), 0, grammar.Unbounded)

// freeText keeps out special tokens, which a reply does not show: a tag among them would be missing from it.
func freeText(rule *grammar.Rule) *grammar.Rule { return grammar.Both(anyText, rule) }

// takeTexts takes a string or a list of them, none of them empty.
func takeTexts(o wire.Object, name string) []string {
	value := o.Take(name)
	texts, ok := value.Texts()
	if text, isText := value.Text(); isText {
		texts = []string{text}
	} else if value != nil && !ok {
		o.Refuse(name, "must be a list of strings")
	}
	for _, text := range texts {
		if text == "" && name != "end" {
			o.Refuse(name, "holds an empty string")
		}
	}
	return texts
}
