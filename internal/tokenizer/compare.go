package tokenizer

import "fmt"

// Compare returns nil if ordinary tokens have the same ids in both tokenizers, so that a model with one can draft for
// a model with the other. Otherwise the error gives the first token that differs.
//
// Added tokens may differ: makers rename them and add their own, and a draft that mistakes one is only rejected.
func Compare(a, b *Tokenizer) error {
	for id := range int32(max(a.VocabSize(), b.VocabSize())) {
		first, second := a.token(id), b.token(id)
		if first.bytes == second.bytes || !first.isOrdinary() && !second.isOrdinary() {
			continue
		}
		return fmt.Errorf("token %d is %s in the first tokenizer and %s in the second, which have %d and %d tokens",
			id, first.describe(), second.describe(), a.VocabSize(), b.VocabSize())
	}
	return nil
}

func (t token) isOrdinary() bool { return t.bytes != "" && !t.added }

func (t token) describe() string {
	if t.bytes == "" {
		return "absent"
	}
	return fmt.Sprintf("%q", t.bytes)
}
