package chat

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	identifier  = regexp.MustCompile(`^[A-Za-z_]`)
	startsValue = regexp.MustCompile(`^[\w"]`)
	indexes     = regexp.MustCompile(`^[\d.]*\d$`) // In a.0.1 they are scanned as one number.
)

// postfix reads an operand with its attributes, subscripts and calls.
func (r *rewriter) postfix() term {
	t := r.primary()
	for {
		switch {
		case r.accept("."):
			t = r.attribute(t)
		case r.accept("["):
			t = r.subscript(t)
		case r.at("("):
			t = invoke(t.code, r.arguments()...)
		default:
			return t
		}
	}
}

func (r *rewriter) attribute(of term) term {
	if indexes.MatchString(r.peek(0)) {
		return term{code: of.code + "[" + strings.ReplaceAll(r.next(), ".", "][") + "]"}
	}
	name := r.name()
	switch _, ours := overrides[methodPrefix+name]; {
	case ours && r.at("("):
		return invoke(methodPrefix+name, slices.Insert(r.arguments(), 0, of.code)...)
	case slices.Contains(mappingMethods, name):
		return invoke(getAttribute, of.code, quote(name))
	}
	return term{code: of.code + "." + name}
}

func (r *rewriter) subscript(of term) term {
	var bounds []string
	for more := true; more; more = r.accept(":") {
		bound := ""
		if !r.at(":", "]") {
			bound = r.expression().code
		}
		bounds = append(bounds, bound)
	}
	r.expect("]")
	if len(bounds) == 1 && slices.Contains(mappingMethods, strings.Trim(bounds[0], `"`)) {
		return invoke(getItem, of.code, bounds[0])
	}
	return term{code: of.code + "[" + strings.Join(bounds, ":") + "]"}
}

// arguments reads those of a call, if one comes next.
func (r *rewriter) arguments() (args []string) {
	if r.accept("(") {
		r.each(")", func() {
			keyword := ""
			if r.peek(1) == "=" {
				keyword = r.name() + r.next()
			}
			args = append(args, keyword+r.expression().code)
		})
	}
	return args
}

func (r *rewriter) primary() term {
	var items []string
	switch {
	case r.accept("("):
		if r.accept(")") {
			return listTerm()
		}
		defer r.expect(")")
		return r.tuple(r.expression)
	case r.accept("["):
		r.each("]", func() { items = append(items, r.expression().code) })
		return listTerm(items...)
	case r.accept("{"):
		r.each("}", func() {
			key := r.expression()
			r.expect(":")
			items = append(items, listTerm(key.code, r.expression().code).code)
		})
		return invoke(makePrefix+"dict", listTerm(items...).code)
	case r.at("dict", "namespace") && r.peek(1) == "(":
		return r.mappingCall()
	case r.accept("null"):
		return term{code: "hunch_null"} // A name like any other in Jinja, and None to the engine.
	case identifier.MatchString(r.peek(0)) || strings.HasPrefix(r.peek(0), `"`):
		return term{code: r.next()}
	}
	return r.number()
}

// mappingCall turns keyword arguments into pairs, since the engine forgets their order.
func (r *rewriter) mappingCall() term {
	var sources []string
	function := makePrefix + r.next()
	r.expect("(")
	r.each(")", func() {
		if r.accept("**") || r.peek(1) != "=" {
			sources = append(sources, r.expression().code)
			return
		}
		key := quote(r.name())
		r.expect("=")
		sources = append(sources, listTerm(listTerm(key, r.expression().code).code).code)
	})
	return invoke(function, sources...)
}

// number writes a literal in the plain forms that the engine reads.
func (r *rewriter) number() term {
	if n, err := strconv.ParseInt(r.peek(0), 0, 64); err == nil {
		r.next()
		return term{code: strconv.FormatInt(n, 10)}
	}
	f, err := strconv.ParseFloat(r.peek(0), 64)
	if err != nil {
		r.unexpected("a value")
	}
	r.next()
	return term{code: strconv.FormatFloat(f, 'e', 17, 64)}
}
