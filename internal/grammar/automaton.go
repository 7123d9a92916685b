package grammar

import "slices"

// automaton remembers the derivatives that have been taken, as a table, and the masks that took long to make.
type automaton struct {
	pool
	vocabulary *Vocabulary

	// table has a row for each of nodes: its index there, and for each column the offset of the next row, or refused or
	// untried.
	table []int32
	nodes []*node
	rows  map[*node]int32

	crossings map[crossingKey]crossing
	masks     map[*node]Mask
}

// The first row is that of no text at all.
const refused, untried = 0, -1

// keptFrom is the number of prefixes in a walk whose mask is worth its memory: some ten times the work of copying it.
const keptFrom = 1024

// forget frees all that can be found again. Nodes stay valid.
func (a *automaton) forget() {
	a.interned, a.crossings, a.masks = map[uint64]*node{}, map[crossingKey]crossing{}, map[*node]Mask{}
	a.table, a.nodes, a.rows = make([]int32, a.width), []*node{a.nothing}, map[*node]int32{a.nothing: refused}
}

func (a *automaton) row(n *node) int32 {
	at, known := a.rows[n]
	if known {
		return at
	}
	a.spend(stepsPerRow)
	at = int32(len(a.table))
	if len(a.table)+a.width > cap(a.table) {
		a.table = slices.Grow(a.table, len(a.table)) // append's smaller steps would copy it five times over
	}
	a.table, a.rows[n], a.grown = a.table[:int(at)+a.width], at, a.grown+2*4*a.width
	a.table[at], a.nodes = int32(len(a.nodes)), append(a.nodes, n)
	a.fill(at, n.first, untried)
	return at
}

// stepsPerRow is what a row's memory costs.
const stepsPerRow = 8

func (a *automaton) fill(at int32, bytes byteSet, next int32) {
	bytes.keep(&a.leaders)
	for b := range bytes.all() {
		a.table[at+a.column[b]] = next
	}
}

// try fills an element of a row, and those that are alike.
func (a *automaton) try(at int32, b byte) int32 {
	n, alike := a.derive(a.nodes[a.table[at]], b, false)
	next := a.row(n)
	a.fill(at, alike, next)
	return next
}

// after returns what may follow a text.
func (a *automaton) after(n *node, text string) *node {
	at := a.row(n)
	for i := range len(text) {
		if next := a.table[at+a.column[text[i]]]; next != untried {
			at = next
		} else {
			at = a.try(at, text[i])
		}
	}
	return a.nodes[a.table[at]]
}

// mask fills m with the tokens after which n still has a text.
func (a *automaton) mask(n *node, m Mask) {
	if kept := a.masks[n]; kept != nil {
		copy(m, kept)
		return
	}
	if a.walk(a.begin(n, m), a.row(n), m) >= keptFrom {
		a.masks[n], a.grown = slices.Clone(m), a.grown+4*len(m)
	}
}

// begin fills m with the tokens that are known without a walk, and returns those that are not.
func (a *automaton) begin(n *node, m Mask) trie {
	for i := range a.vocabulary.slices {
		s := &a.vocabulary.slices[i]
		if length, known := a.allowedRun(n, s); known {
			copy(m, s.upTo[length])
			return s.rest
		}
	}
	clear(m)
	return a.vocabulary.all
}

// walk adds the tokens of a trie that are allowed from a row, and returns the number of prefixes that it looked at.
func (a *automaton) walk(t trie, start int32, m Mask) (visited int) {
	var rows [maxTokenBytes + 1]int32 // by the length of the prefix
	rows[0] = start
	table := a.table
	for i := int32(0); int(i) < len(t); visited++ {
		p := &t[i]
		at := rows[p.parent]
		next := table[at+a.column[p.last]]
		if next == untried {
			next = a.try(at, p.last)
			table = a.table
		}
		if next == refused {
			i = p.end
			continue
		}
		if rows[p.parent+1], i = next, i+1; p.id != noToken {
			m[uint32(p.id)/32] |= 1 << (uint32(p.id) % 32)
		}
	}
	return visited
}
