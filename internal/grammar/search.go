package grammar

import (
	"cmp"
	"container/heap"
)

type verdict uint8

const (
	unsearched verdict = iota
	hasText
	hasNone
)

// checked returns p.nothing for a node that has no text, so that no output is led into a dead end. It searches the
// node's derivatives for one that is complete.
func (p *pool) checked(start *node) *node {
	if start.nullable || start.verdict == hasText {
		return start
	}
	if start.verdict == hasNone || start.dead() {
		return p.nothing
	}
	reachedFrom := map[*node]*node{start: nil}
	for open := (frontier{start}); len(open) > 0; {
		from := heap.Pop(&open).(*node)
		for next := range p.derivatives(from, allBytes, true) {
			if next.nullable || next.verdict == hasText {
				for ; from != nil; from = reachedFrom[from] {
					from.verdict = hasText
				}
				return start
			}
			if _, seen := reachedFrom[next]; !seen && next.verdict != hasNone && !next.dead() {
				reachedFrom[next] = from
				heap.Push(&open, next)
			}
		}
	}
	for n := range reachedFrom {
		n.verdict = hasNone
	}
	return p.nothing
}

// frontier is a heap of the nodes that a search has still to leave: the nearest to an end first, and the oldest of
// those, so that a guess that never changes makes the search breadth first.
type frontier []*node

func (f frontier) Len() int { return len(f) }
func (f frontier) Less(i, j int) bool {
	return cmp.Or(byShortest(f[i], f[j]), cmp.Compare(f[i].id, f[j].id)) < 0
}
func (f frontier) Swap(i, j int) { f[i], f[j] = f[j], f[i] }
func (f *frontier) Push(n any)   { *f = append(*f, n.(*node)) }
func (f *frontier) Pop() any {
	last := (*f)[len(*f)-1]
	*f = (*f)[:len(*f)-1]
	return last
}
