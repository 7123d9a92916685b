package grammar

import (
	"errors"
	"fmt"
	"math"
)

// The limits of a grammar. A step takes some 50 ns.
const (
	maxDepth     = 10_000
	maxNodes     = 250_000
	compileSteps = 4_000_000
)

var (
	errTooDeep = fmt.Errorf("the grammar's rules are nested more than %d deep: flatten it", maxDepth)
	errTooBig  = fmt.Errorf("the grammar has more than %d parts: shorten it, or share what repeats", maxNodes)
	errCompile = errors.New("the grammar takes too long to compile: shorten it, or simplify the patterns that one " +
		"text has to fit at once")
	errUndefined = errors.New("the grammar uses a rule that is not defined")
	errIrregular = errors.New("the grammar intersects or subtracts a recursive rule, which cannot be enforced")
	errNoText    = errors.New("no text fits the grammar: look for bounds that exclude each other, or a recursion " +
		"with no way out")
)

// compiler turns rules into nodes.
type compiler struct {
	*pool
	// isSpecial reports whether the vocabulary has a special token with a spelling.
	isSpecial func(string) bool
	done      map[*Rule]compiled
	// open has the forward rules that are being compiled. Each gets a node if it is used inside itself.
	open      map[*Rule]*node
	recursive []*node
	depth     int
	err       error
}

type compiled struct {
	*node
	// recursive is set if it leads to a forward node.
	recursive bool
}

func newCompiler(p *pool, isSpecial func(string) bool) *compiler {
	p.init()
	p.work = compileSteps
	return &compiler{pool: p, isSpecial: isSpecial, done: map[*Rule]compiled{}, open: map[*Rule]*node{}}
}

// run spends what is left of the compiler's work on an operation. After one has failed, all do.
func (c *compiler) run(operation func()) error {
	if c.err == nil && c.within(c.work, operation) < 0 && c.err == nil {
		c.err = errCompile
	}
	return c.err
}

// compile returns nothing for a rule that has no text.
func (c *compiler) compile(r *Rule) (start *node, err error) {
	err = c.run(func() {
		var pending []*node
		c.pending, c.recursive = &pending, nil
		start = c.of(r).node
		if c.pending = nil; len(c.recursive) > 0 {
			c.settle(pending)
			c.unwind(c.recursive)
		}
	})
	if err != nil || start.dead() {
		return c.nothing, err
	}
	return start, nil
}

func (c *compiler) fail(err error) {
	c.err = err
	panic(exhausted{})
}

func (c *compiler) of(r *Rule) compiled {
	if r.op == opText {
		return compiled{node: c.literal(r.text)}
	}
	result, done := c.done[r]
	if done {
		return result
	}
	if c.depth++; c.depth > maxDepth {
		c.fail(errTooDeep)
	}
	if result = c.anew(r); len(c.interned) > maxNodes {
		c.fail(errTooBig)
	}
	c.depth--
	c.done[r] = result
	return result
}

func (c *compiler) anew(r *Rule) (result compiled) {
	if r.op == opForward {
		return c.forward(r)
	}
	c.spend(1 + len(r.parts))
	parts := make([]*node, len(r.parts))
	for i, part := range r.parts {
		operand := c.of(part)
		parts[i], result.recursive = operand.node, result.recursive || operand.recursive
	}
	if result.recursive && (r.op == opBoth || r.op == opWithout) {
		c.fail(errIrregular)
	}
	result.node = c.join(r, parts)
	return result
}

func (c *compiler) join(r *Rule, parts []*node) *node {
	switch r.op {
	case opChoice:
		height := len(c.stack)
		for _, part := range parts {
			c.offer(part)
		}
		return c.choice(height)
	case opSequence:
		n := c.empty
		for i := len(parts) - 1; i >= 0; i-- {
			n = c.pair(parts[i], n)
		}
		return n
	case opTag:
		if c.isSpecial(r.text) {
			return c.literal(specialMark + r.text)
		}
		return c.literal(r.text)
	case opRepeat:
		// No output is long enough to tell larger counts apart.
		return c.repeat(parts[0], int32(min(max(r.min, 0), math.MaxInt32)), int32(min(r.max, math.MaxInt32)))
	case opBoth:
		return c.checked(c.both(parts[0], parts[1]))
	case opWithout:
		return c.checked(c.without(parts[0], parts[1]))
	case opMachine:
		c.noteText(r.machine.Alphabet)
		return c.checked(c.running(r.machine, 0, bytesOf(r.machine.Alphabet)))
	}
	c.note(r.bytes)
	return c.intern(&node{op: opBytes, first: r.bytes})
}

func (c *compiler) literal(text string) *node {
	c.spend(1 + len(text)/16)
	c.noteText(text)
	return c.text(text)
}

func (c *compiler) forward(r *Rule) compiled {
	if len(r.parts) == 0 {
		c.fail(errUndefined)
	}
	if _, inside := c.open[r]; inside {
		c.open[r] = c.add(&node{op: opForward})
		return compiled{c.open[r], true}
	}
	c.open[r] = nil
	body := c.of(r.parts[0])
	n := c.open[r]
	if delete(c.open, r); n == nil {
		return body
	}
	n.a, c.recursive = body.node, append(c.recursive, n)
	return compiled{n, true}
}

// settle finds the properties of nodes that lead to each other. They only grow, from those of a node with no text.
func (c *compiler) settle(nodes []*node) {
	for changed := true; changed; {
		changed = false
		for _, n := range nodes {
			c.spend(1 + len(n.parts)/8)
			nullable, first := n.nullable, n.first
			n.describe()
			changed = changed || n.nullable != nullable || n.first != first
		}
	}
}
