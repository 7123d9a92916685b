package grammar

// unwind removes left recursion, in which a derivation would not end. A rule A that has the texts A·after and others
// gets the body others·after*. This is Paull's algorithm: when A's turn comes, it is sought through the forward nodes
// that have had theirs.
func (p *pool) unwind(recursive []*node) {
	unwound := map[*node]bool{}
	for _, target := range recursive {
		s := splitter{pool: p, target: target, unwound: unwound, done: map[*node]halves{}}
		if h := s.split(target.a); h.after != p.nothing {
			// Only its derivatives are taken from now on, so the body need not keep the empty text.
			target.a = p.pair(h.others, p.repeat(h.after, 0, Unbounded))
		}
		unwound[target] = true
	}
}

type splitter struct {
	*pool
	target  *node
	unwound map[*node]bool
	done    map[*node]halves
}

// halves divide the texts of a node that are not empty: into those that are one of the target's and then one of after,
// and the others.
type halves struct{ after, others *node }

func (s *splitter) split(n *node) halves {
	h, done := s.done[n]
	if !done {
		s.spend(1)
		if h = s.anew(n); h.after == s.nothing {
			h.others = s.nonEmpty(n)
		}
		s.done[n] = h
	}
	return h
}

// anew may leave out the others if nothing comes after the target.
func (s *splitter) anew(n *node) halves {
	h := halves{s.nothing, s.nothing}
	switch {
	case n == s.target:
		h.after = s.empty
	case n.dead():
	case n.op == opForward && s.unwound[n], n.op == opNonEmpty:
		h = s.split(n.a)
	case n.op == opRepeat:
		h = s.then(s.split(n.a), s.afterOne(n))
	case n.op == opSequence:
		if h = s.then(s.split(n.a), n.b); n.a.nullable {
			rest := s.split(n.b)
			h = halves{s.either(h.after, rest.after), s.either(h.others, rest.others)}
		}
	case n.op == opChoice:
		h.after = s.gather(n.parts, func(h halves) *node { return h.after })
		h.others = s.gather(n.parts, func(h halves) *node { return h.others })
	}
	return h
}

func (s *splitter) then(h halves, rest *node) halves {
	return halves{s.pair(h.after, rest), s.pair(h.others, rest)}
}

func (s *splitter) gather(parts []*node, half func(halves) *node) *node {
	height := len(s.stack)
	for _, part := range parts {
		s.offer(half(s.split(part)))
	}
	return s.choice(height)
}

func (s *splitter) nonEmpty(n *node) *node {
	switch {
	case n.first.empty():
		return s.nothing
	case !n.nullable:
		return n
	}
	return s.intern(&node{op: opNonEmpty, a: n})
}
