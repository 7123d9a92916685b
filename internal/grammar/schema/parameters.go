package schema

import (
	"encoding/json"
	"slices"
	"strings"

	"hunch/internal/grammar"
)

// Syntax says how a tool call that is not JSON writes its arguments, which are the members of the schema's object.
// Values inside them are written as in JSON.
type Syntax struct {
	// Member writes one argument. Its name has no quotes or escapes.
	Member func(name, value *grammar.Rule) *grammar.Rule
	// Separator stands between two members, unless it is nil.
	Separator *grammar.Rule
	// Name is what a name that the schema does not list can be. It may not be recursive. If it is nil, only listed
	// names are written. Those are written as they are, whatever they hold.
	Name *grammar.Rule
	// Raw, unless it is nil, makes an argument that is a string stand without quotes or escapes, and is what such a
	// string can be: one without the text that ends it, say. It may not be recursive. [Parameters] reads them back.
	Raw *grammar.Rule
	// Python writes True, False and None at every depth, and only escapes that mean in Python what they do in JSON.
	Python bool
}

// ParseArguments returns the lists of arguments that fit a schema, with nothing around them. No arguments are no text.
func ParseArguments(schema []byte, syntax Syntax) (rule *grammar.Rule, err error) {
	defer catch(&err)
	s, root := read(schema)
	shapes, parameters := readParameters(s, root, syntax.Python)
	w := &argumentWriter{newWriter(s, parameters.notation), syntax, parameters}
	l := layout{nothing, nothing, nothing, nothing}
	if syntax.Separator != nil {
		l.separator = syntax.Separator
	}
	var arguments *grammar.Rule
	for _, object := range shapes {
		arguments = choice(arguments, w.object(object, l, w))
	}
	w.checkInhabited(arguments)
	return s.took(arguments, schema), nil
}

// Parameters tells which arguments written under [Syntax.Raw] are strings, since `1` can be a string or a number.
type Parameters struct {
	notation *notation
	named    map[string]kindSet
	others   kindSet
}

// ReadParameters takes the same schema and Python as [ParseArguments]. It does not fail: under a schema that cannot be
// read, any argument can be of any type.
func ReadParameters(schema []byte, python bool) (p *Parameters) {
	p = &Parameters{notation: notationOf(python), others: allKinds}
	defer catch(new(error))
	s, root := read(schema)
	_, p = readParameters(s, root, python)
	return p
}

// AlwaysString says whether an argument is a string whatever its text, so that it can be passed on as it comes.
func (p *Parameters) AlwaysString(name string) bool { return p.kinds(name) == kindString.set() }

// IsString says whether an argument's whole text is a raw string. If not, it is meant as JSON, with Python's literals
// if they were asked for, and under the rule of [ParseArguments] it is well formed.
func (p *Parameters) IsString(name, text string) bool {
	kinds := p.kinds(name)
	if !kinds.has(kindString) {
		return false
	}
	for l, spelled := range p.notation.literals {
		if text == spelled {
			return !kinds.has(kind(l))
		}
	}
	switch {
	case strings.HasPrefix(text, "{"):
		return !kinds.has(kindObject)
	case strings.HasPrefix(text, "["):
		return !kinds.has(kindArray)
	}
	isNumber := strings.Trim(text, "0123456789+-.eE") == "" && json.Valid([]byte(text))
	return !isNumber || !kinds.has(kindNumber)
}

var (
	anyRawText = repeat(anyChar[raw], anySize)
	jsonNumber = mustParse(raw, `-?`+natural+`(?:\.\d+)?(?:[eE][+-]?\d+)?`)
)

// notStrings is the texts for which IsString is false, of an argument that can be a string.
func (p *Parameters) notStrings(kinds kindSet) (rule *grammar.Rule) {
	texts := p.notation.anything
	texts[kindObject], texts[kindArray] = sequence(text("{"), anyRawText), sequence(text("["), anyRawText)
	texts[kindString], texts[kindNumber] = nil, jsonNumber
	for k := range kindCount {
		if kinds.has(k) {
			rule = choice(rule, texts[k])
		}
	}
	return rule
}

func (p *Parameters) kinds(name string) kindSet {
	if kinds, named := p.named[name]; named {
		return kinds
	}
	return p.others
}

func notationOf(python bool) *notation {
	if python {
		return pythonNotation
	}
	return jsonNotation
}

// readParameters gives all the root's shapes the same names, so that a name's kinds do not depend on the shape.
func readParameters(s *solver, root *formula, python bool) (shapes []*objectShape, p *Parameters) {
	p = &Parameters{notation: notationOf(python), named: map[string]kindSet{}}
	objects, all := s.solve(root)[kindObject], &objectShape{size: anySize}
	for _, object := range objects {
		for _, m := range object.(*objectShape).members {
			if _, seen := p.named[m.name]; !seen {
				p.named[m.name], all.members = 0, append(all.members, member{name: m.name, value: s.always})
			}
		}
	}
	for _, object := range objects {
		met, possible := object.meet(s, all).(*objectShape)
		if !possible {
			continue
		}
		for _, m := range met.members {
			p.named[m.name] |= s.kinds(m.value)
		}
		others := allKinds
		for _, rule := range met.others {
			if rule.keys == s.always {
				others &= s.kinds(rule.value)
			}
		}
		shapes, p.others = append(shapes, met), p.others|others
	}
	return slices.Clip(shapes), p
}

type argumentWriter struct {
	*writer
	syntax     Syntax
	parameters *Parameters
}

func (w *argumentWriter) named(name string, value *formula) *grammar.Rule {
	return w.argument(text(name), value, w.parameters.named[name])
}

func (w *argumentWriter) unnamed(rule keyed, names []string) *grammar.Rule {
	keys := w.keys(rule.keys, names, raw)
	if keys == nil || w.syntax.Name == nil {
		return nil
	}
	return w.argument(grammar.Both(w.syntax.Name, keys), rule.value, w.parameters.others)
}

func (w *argumentWriter) argument(name *grammar.Rule, f *formula, kinds kindSet) *grammar.Rule {
	var value *grammar.Rule
	if w.syntax.Raw == nil {
		value = w.value(f)
	} else {
		value = choice(w.rawString(f, kinds), w.ofKinds(f, allKinds&^kindString.set()))
	}
	if value == nil {
		return nil
	}
	return w.syntax.Member(name, value)
}

func (w *argumentWriter) rawString(f *formula, kinds kindSet) *grammar.Rule {
	rule := w.keys(f, nil, raw)
	if rule == nil {
		return nil
	}
	if others := w.parameters.notStrings(kinds); others != nil {
		rule = grammar.Without(rule, others)
	}
	return grammar.Both(rule, w.syntax.Raw)
}
