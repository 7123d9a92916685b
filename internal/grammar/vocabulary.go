package grammar

import (
	"cmp"
	"slices"
	"strings"
)

// specialMark is put before the spelling of a special token. It is a byte that UTF-8 never has, so only a rule that
// asks for special tokens gets them.
const specialMark = "\xff"

// Token is what an id adds to a text. One with no text is never allowed.
type Token struct {
	Text    string
	Special bool
}

// Mask has bit id%32 of word id/32 set for each token that is allowed.
type Mask []uint32

// Has reports whether a token is allowed.
func (m Mask) Has(id int32) bool { return m[id/32]&(1<<(id%32)) != 0 }

// Empty reports whether none is.
func (m Mask) Empty() bool {
	return !slices.ContainsFunc(m, func(word uint32) bool { return word != 0 })
}

// Set allows or bans a token.
func (m Mask) Set(id int32, allowed bool) {
	if m[id/32] &^= 1 << (id % 32); allowed {
		m[id/32] |= 1 << (id % 32)
	}
}

// Vocabulary is the tokens of a model, arranged for masks. It never changes.
type Vocabulary struct {
	// spellings are by id, and sorted has the ids that have one, in their order.
	spellings []string
	sorted    []int32
	words     int
	all       trie
	slices    []slice
}

// NewVocabulary takes a token for each id.
func NewVocabulary(tokens []Token) *Vocabulary {
	v := &Vocabulary{spellings: make([]string, len(tokens)), words: (len(tokens) + 31) / 32}
	for id, t := range tokens {
		if t.Text == "" || len(t.Text) >= maxTokenBytes || strings.Contains(t.Text, specialMark) {
			continue
		}
		if v.spellings[id], v.sorted = t.Text, append(v.sorted, int32(id)); t.Special {
			v.spellings[id] = specialMark + t.Text
		}
	}
	slices.SortFunc(v.sorted, func(a, b int32) int {
		return cmp.Or(strings.Compare(v.spellings[a], v.spellings[b]), cmp.Compare(a, b))
	})
	v.all = v.newTrie(v.sorted)
	for _, class := range slicedClasses {
		v.slices = append(v.slices, v.newSlice(class))
	}
	return v
}

// NewMask returns one that allows nothing.
func (v *Vocabulary) NewMask() Mask { return make(Mask, v.words) }

// spelling takes any number, and is empty unless that is a token that can be allowed.
func (v *Vocabulary) spelling(id int32) string {
	if id < 0 || int(id) >= len(v.spellings) {
		return ""
	}
	return v.spellings[id]
}

// longest returns the longest token that begins a text, or noToken. Of two with one spelling it takes the higher id:
// the lower is a byte token, which a tokenizer uses last.
func (v *Vocabulary) longest(text string) int32 {
	for {
		after, _ := slices.BinarySearchFunc(v.sorted, text, func(id int32, text string) int {
			return cmp.Or(strings.Compare(v.spellings[id], text), -1)
		})
		if after == 0 {
			return noToken
		}
		// Any token that begins the text also begins the last one that does not sort after it.
		id, shared := v.sorted[after-1], 0
		if strings.HasPrefix(text, v.spellings[id]) {
			return id
		}
		for v.spellings[id][shared] == text[shared] {
			shared++
		}
		text = text[:shared]
	}
}

// spell appends up to most tokens that begin a text, each as long as it can be.
func (v *Vocabulary) spell(text string, tokens []int32, most int) []int32 {
	for ; text != "" && most > 0; most-- {
		id := v.longest(text)
		if id == noToken {
			break
		}
		tokens, text = append(tokens, id), text[len(v.spellings[id]):]
	}
	return tokens
}

func (v *Vocabulary) isSpecial(spelling string) bool {
	id := v.longest(specialMark + spelling)
	return id != noToken && v.spellings[id] == specialMark+spelling
}

// trie lists the prefixes of some tokens, each before those that extend it, so that a walk only goes forward.
type trie []prefix

// maxTokenBytes is far above the longest token of any known vocabulary.
const maxTokenBytes = 1 << 10

type prefix struct {
	last byte
	// parent is the length without the last byte.
	parent uint16
	// id is noToken if the prefix is not a whole token.
	id int32
	// end is the first of the later prefixes that does not extend this one.
	end int32
}

const noToken = -1

func (v *Vocabulary) newTrie(sorted []int32) (t trie) {
	var path []int // in t, of the previous spelling's prefixes
	leave := func(length int) {
		for _, at := range path[length:] {
			t[at].end = int32(len(t))
		}
		path = path[:length]
	}
	for _, id := range sorted {
		// The last byte is never shared, so that two ids with one spelling each get a prefix.
		spelling, shared := v.spellings[id], 0
		for shared < min(len(path), len(spelling)-1) && t[path[shared]].last == spelling[shared] {
			shared++
		}
		for leave(shared); len(path) < len(spelling); path = append(path, len(t)-1) {
			t = append(t, prefix{last: spelling[len(path)], parent: uint16(len(path)), id: noToken})
		}
		t[len(t)-1].id = id
	}
	leave(0)
	return t
}
