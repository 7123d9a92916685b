// Package tokenizer converts between text and token ids with BPE, over bytes or in SentencePiece's style, and
// gives the ids that the tokenizers library gives.
//
// Text passes these stages:
//
//	added tokens → normalizer → normalized added tokens → splitting into words → merges → special tokens around it
package tokenizer

// Tokenizer is immutable and safe for concurrent use.
type Tokenizer struct {
	tokens []token // by id

	rawAdded, normalizedAdded addedTokens
	normalizers               []normalizer
	splitters                 []splitter
	metaspace                 *metaspace // or nil
	stripsSpace               bool       // decoding drops a leading space
	model                     *bpe
	prefix, suffix            []int32

	bos, eos int32 // noToken if absent
}

const noToken int32 = -1

type token struct {
	bytes   string // empty for an id that nothing uses
	added   bool
	special bool
}

// VocabSize is the largest id plus one, added tokens included. A model may pad its own vocabulary beyond it.
func (t *Tokenizer) VocabSize() int { return len(t.tokens) }

// BOS returns the id of bos_token in tokenizer_config.json, if there is one.
func (t *Tokenizer) BOS() (id int32, ok bool) { return t.bos, t.bos != noToken }

// EOS returns the id of eos_token in tokenizer_config.json, if there is one.
func (t *Tokenizer) EOS() (id int32, ok bool) { return t.eos, t.eos != noToken }

// TokenBytes returns a token's bytes, which may be only part of a character. An unknown id has none.
func (t *Tokenizer) TokenBytes(id int32) []byte { return []byte(t.token(id).bytes) }

func (t *Tokenizer) token(id int32) token {
	if id < 0 || int(id) >= len(t.tokens) {
		return token{}
	}
	return t.tokens[id]
}
