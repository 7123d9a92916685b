package chat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// rewriter reads the tokens of one tag with Jinja's precedence, which is not the engine's, and writes code in which
// the engine has no choice. After an error it has no tokens left, so every loop ends.
type rewriter struct {
	tokens []string
	depth  int
	err    error
}

// term is the engine's code for an expression.
type term struct {
	code string
	// safe marks what went through the filter safe or escape. Jinja escapes the text that is added to it.
	safe bool
}

func (r *rewriter) fail(format string, args ...any) {
	r.tokens, r.err = nil, cmp.Or(r.err, fmt.Errorf(format, args...))
}

func (r *rewriter) unexpected(wanted string) {
	r.fail("expected %s, and found %.40s", wanted, cmp.Or(r.peek(0), "the end of the tag"))
}

func (r *rewriter) peek(ahead int) string {
	if ahead < len(r.tokens) {
		return r.tokens[ahead]
	}
	return ""
}

func (r *rewriter) at(choices ...string) bool { return slices.Contains(choices, r.peek(0)) }

func (r *rewriter) next() string {
	token := r.peek(0)
	r.tokens = r.tokens[min(1, len(r.tokens)):]
	return token
}

func (r *rewriter) accept(token string) bool { return r.at(token) && r.next() != "" }

func (r *rewriter) expect(token string) {
	if !r.accept(token) {
		r.unexpected(token)
	}
}

func (r *rewriter) name() string {
	if !identifier.MatchString(r.peek(0)) {
		r.unexpected("a name")
	}
	return r.next()
}

// each reads items with commas between them, and the token that closes them.
func (r *rewriter) each(closing string, item func()) {
	for !r.at(closing, "") {
		if item(); !r.accept(",") {
			break
		}
	}
	r.expect(closing)
}

func invoke(function string, args ...string) term {
	return term{code: function + "(" + strings.Join(args, ", ") + ")"}
}

func listTerm(items ...string) term { return term{code: "[" + strings.Join(items, ", ") + "]"} }

// tuple reads one item, or several with commas. The engine has no tuples, so they are lists.
func (r *rewriter) tuple(item func() term) term {
	first := item()
	if !r.at(",") {
		return first
	}
	items := []string{first.code}
	for r.accept(",") && !r.at(")", "") {
		items = append(items, item().code)
	}
	return listTerm(items...)
}

func (r *rewriter) expression() term {
	if r.depth++; r.depth > maxDepth {
		r.fail("%w", errTooDeep)
		return term{}
	}
	defer func() { r.depth-- }()
	t := r.or()
	for r.accept("if") {
		code := t.code + " if " + r.or().code
		if r.accept("else") {
			code += " else " + r.expression().code
		}
		t = term{code: "(" + code + ")"}
	}
	return t
}

// binary reads operands with the given operators between them, from the left.
func (r *rewriter) binary(operand func() term, operators ...string) term {
	left := operand()
	for r.at(operators...) {
		operator, right := r.next(), operand()
		safe := operator == "+" && (left.safe || right.safe)
		if safe {
			left, right = left.escaped(), right.escaped()
		}
		if _, ours := overrides[operatorName[operator]]; ours {
			left = invoke(operatorName[operator], left.code, right.code)
		} else {
			left = term{"(" + left.code + " " + operator + " " + right.code + ")", safe}
		}
	}
	return left
}

func (t term) escaped() term {
	if t.safe {
		return t
	}
	return term{invoke(filterPrefix+"escape", t.code).code, true}
}

func (r *rewriter) or() term      { return r.binary(r.and, "or") }
func (r *rewriter) and() term     { return r.binary(r.not, "and") }
func (r *rewriter) sum() term     { return r.binary(r.concat, "+", "-") }
func (r *rewriter) concat() term  { return r.binary(r.product, "~") }
func (r *rewriter) product() term { return r.binary(r.power, "*", "/", "//", "%") }
func (r *rewriter) power() term   { return r.binary(r.filtered, "**") }

func (r *rewriter) not() term { return r.prefixed(r.comparison, "not") }

func (r *rewriter) prefixed(operand func() term, operators ...string) term {
	var prefix string
	for r.at(operators...) {
		prefix += r.next() + " "
	}
	if prefix == "" {
		return operand()
	}
	return term{code: "(" + prefix + operand().code + ")"}
}

func (r *rewriter) comparison() term {
	first := r.sum()
	chain := []string{first.code}
	for r.at("==", "!=", "<", "<=", ">", ">=", "in") || r.at("not") && r.peek(1) == "in" {
		operator := r.next()
		if operator == "not" {
			operator += " " + r.next()
		}
		chain = append(chain, quote(operator), r.sum().code)
	}
	if len(chain) == 1 {
		return first
	}
	return invoke(compareChain, chain...)
}

func (r *rewriter) filtered() term { return r.filters(r.prefixed(r.postfix, "-", "+")) }

// filters reads the filters and tests that follow t.
func (r *rewriter) filters(t term) term {
	for {
		switch {
		case r.accept("|"):
			t = r.filter(t)
		case r.accept("is"):
			t = r.test(t)
		default:
			return t
		}
	}
}

func (r *rewriter) filter(subject term) term {
	name, args := r.name(), r.arguments()
	switch _, ours := overrides[filterPrefix+name]; {
	case name == "e" || name == "escape":
		return subject.escaped()
	case ours:
		return term{invoke(filterPrefix+name, slices.Insert(args, 0, subject.code)...).code, name == "safe"}
	case (name == "round" || name == "batch") && (len(args) > 1 || strings.HasPrefix(cmp.Or(args...), "method=")):
		r.fail("the filter %s with %s is not supported", name, args[len(args)-1]) // The engine would ignore it.
	}
	return term{code: "(" + subject.code + " | " + invoke(name, args...).code + ")"}
}

func (r *rewriter) test(subject term) term {
	negated := r.accept("not")
	args := []string{subject.code, quote(r.name())}
	switch {
	case r.at("("):
		args = append(args, r.arguments()...)
	case r.at("else", "or", "and", "if", "in", "is", "not"):
	case r.at("[", "{") || startsValue.MatchString(r.peek(0)):
		args = append(args, r.postfix().code)
	}
	if negated {
		return term{code: "(not " + invoke(applyTest, args...).code + ")"}
	}
	return invoke(applyTest, args...)
}
