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
	normalizers               []func(string) string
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

// Encode returns the ids of a text. addSpecial adds what the tokenizer puts around a text, such as Llama 3's BOS; it
// must be false for the output of a chat template, which holds those tokens already.
func (t *Tokenizer) Encode(text string, addSpecial bool) []int32 {
	ids := make([]int32, 0, len(text)/4+len(t.prefix)+len(t.suffix))
	if addSpecial {
		ids = append(ids, t.prefix...)
	}
	onAdded := func(id int32) { ids = append(ids, id) }

	// The stages are chained from the last to the first.
	merger := merger{bpe: t.model}
	onText := func(word string) { ids = merger.appendWord(ids, word) }
	for i := len(t.splitters) - 1; i >= 0; i-- {
		split, next := t.splitters[i], onText
		onText = func(text string) { split(text, next) }
	}
	if start, next := len(ids), onText; t.metaspace != nil {
		onText = func(text string) { t.metaspace.split(text, len(ids) == start, next) }
	}
	t.rawAdded.split(text, onAdded, func(text string) {
		t.normalizedAdded.split(t.normalize(text), onAdded, onText)
	})

	if addSpecial {
		ids = append(ids, t.suffix...)
	}
	return ids
}

func (t *Tokenizer) normalize(text string) string {
	for _, step := range t.normalizers {
		text = step(text)
	}
	return text
}
