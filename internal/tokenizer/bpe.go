package tokenizer

import (
	"slices"
	"unicode/utf8"
)

// bpe holds the merge rules.
type bpe struct {
	byteIDs [256]int32 // noToken for a byte that the vocabulary lacks
	// characterIDs is nil if a word begins as its bytes. Otherwise only characters that it lacks do.
	characterIDs map[string]int32
	merges       map[pair]merge
	// words finds a whole word by its bytes before any merge is tried. It is nil without ignore_merges.
	words map[string]int32
}

type pair struct{ left, right int32 }

type merge struct{ rank, result int32 }

// merger applies the rules to one word after another, reusing its memory. The word is a linked list, and the possible
// merges wait in a heap, so a word of n bytes takes O(n log n).
type merger struct {
	*bpe
	symbols []symbol
	queue   mergeQueue
}

type symbol struct {
	id         int32 // noToken once merged into its left neighbour
	start      int32 // its first byte in the word
	prev, next int32 // -1 and len(symbols) at the ends
}

// merge returns the tokens of a word, which are good until the next call.
func (m *merger) merge(word string) []symbol {
	m.setWord(word)
	m.applyRules()
	return slices.DeleteFunc(m.symbols, func(s symbol) bool { return s.id == noToken })
}

func (m *merger) setWord(word string) {
	m.symbols = m.symbols[:0]
	for start := 0; start < len(word); {
		id, size := m.firstSymbol(word[start:])
		// SmolLM2 has no token for some control bytes. The reference drops them.
		if id != noToken {
			at := int32(len(m.symbols))
			m.symbols = append(m.symbols, symbol{id: id, start: int32(start), prev: at - 1, next: at + 1})
		}
		start += size
	}
}

func (m *merger) applyRules() {
	end := int32(len(m.symbols))
	for at := range end {
		m.offer(at)
	}
	for len(m.queue) > 0 {
		rank, at := m.queue.pop()
		rule, ok := m.ruleAt(at)
		if !ok || rule.rank != rank {
			continue // An earlier merge took one of the two.
		}
		left := &m.symbols[at]
		right := &m.symbols[left.next]
		left.id, left.next, right.id = rule.result, right.next, noToken
		if left.next < end {
			m.symbols[left.next].prev = at
		}
		m.offer(left.prev)
		m.offer(at)
	}
}

func (b *bpe) firstSymbol(word string) (id int32, size int) {
	if b.characterIDs != nil {
		_, size := utf8.DecodeRuneInString(word)
		if id, ok := b.characterIDs[word[:size]]; ok {
			return id, size
		}
	}
	return b.byteIDs[word[0]], 1
}

// ruleAt returns the rule that joins a symbol to the next one.
func (m *merger) ruleAt(at int32) (merge, bool) {
	if at < 0 || int(m.symbols[at].next) == len(m.symbols) {
		return merge{}, false
	}
	left := m.symbols[at]
	rule, ok := m.merges[pair{left.id, m.symbols[left.next].id}]
	return rule, ok
}

func (m *merger) offer(at int32) {
	if rule, ok := m.ruleAt(at); ok {
		m.queue.push(rule.rank, at)
	}
}

// mergeQueue is a min-heap of rank<<32 | position: the best rule first, and of equal ones the leftmost.
// container/heap would allocate for every entry.
type mergeQueue []uint64

func (q *mergeQueue) push(rank, at int32) {
	heap := append(*q, uint64(rank)<<32|uint64(at))
	for i := len(heap) - 1; i > 0 && heap[i] < heap[(i-1)/2]; i = (i - 1) / 2 {
		heap[i], heap[(i-1)/2] = heap[(i-1)/2], heap[i]
	}
	*q = heap
}

func (q *mergeQueue) pop() (rank, at int32) {
	heap := *q
	top, last := heap[0], len(heap)-1
	heap[0], heap = heap[last], heap[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && heap[child+1] < heap[child] {
			child++
		}
		if heap[i] <= heap[child] {
			break
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
	*q = heap
	return int32(top >> 32), int32(uint32(top))
}
