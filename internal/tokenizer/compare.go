package tokenizer

import (
	"fmt"
	"strings"
)

// Compare returns nil if ids mean the same to both tokenizers, so that a model with one can draft for a model with
// the other. Otherwise the error gives the first token that differs.
//
// Releases of one family add control tokens after the vocabulary, or give reserved ones a name. That is no difference.
func Compare(a, b *Tokenizer) error {
	for id := range int32(max(a.VocabSize(), b.VocabSize())) {
		first, second := a.token(id), b.token(id)
		if first.bytes == second.bytes || first.added && second.isSpare() || second.added && first.isSpare() {
			continue
		}
		return fmt.Errorf("token %d is %s in the first tokenizer and %s in the second, which have %d and %d tokens",
			id, first.describe(), second.describe(), a.VocabSize(), b.VocabSize())
	}
	return nil
}

func (t token) isSpare() bool {
	return t.bytes == "" || t.special && strings.Contains(t.bytes, "reserved")
}

func (t token) describe() string {
	if t.bytes == "" {
		return "absent"
	}
	return fmt.Sprintf("%q", t.bytes)
}
