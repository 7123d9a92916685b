package tokenizer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hunch/internal/textfile"
)

// maxUnusedIDs bounds the gaps among ids, so that one absurd id cannot claim gigabytes.
const maxUnusedIDs = 1 << 16

// file is tokenizer.json. Its truncation and padding are left out: quantising tools leave theirs behind, and
// transformers ignores them too.
type file struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *stage       `json:"normalizer"`
	PreTokenizer  *stage       `json:"pre_tokenizer"`
	PostProcessor *stage       `json:"post_processor"`
	Decoder       *stage       `json:"decoder"`
	Model         model        `json:"model"`

	addsBOS, addsEOS bool // in place of a post-processor
}

type model struct {
	Type         string           `json:"type"`
	Vocab        map[string]int32 `json:"vocab"`
	Merges       []mergeRule      `json:"merges"`
	IgnoreMerges bool             `json:"ignore_merges"`
	Dropout      float64          `json:"dropout"`
	Unknown      string           `json:"unk_token"`
	ByteFallback bool             `json:"byte_fallback"`
	Prefix       string           `json:"continuing_subword_prefix"`
	Suffix       string           `json:"end_of_word_suffix"`
}

// mergeRule is written "a b" in older files and ["a", "b"] in newer ones.
type mergeRule []string

func (m *mergeRule) UnmarshalJSON(data []byte) error {
	var joined string
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]string)(m))
	}
	err := json.Unmarshal(data, &joined)
	*m = strings.Split(joined, " ")
	return err
}

// Load reads a checkpoint's tokenizer.json, or else its vocab.json and merges.txt, and its tokenizer_config.json if it
// has one.
func Load(dir string) (t *Tokenizer, err error) {
	config, err := ReadConfig(dir)
	if err != nil {
		return nil, err
	}
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return !errors.Is(err, fs.ErrNotExist)
	}
	path := filepath.Join(dir, "tokenizer.json")
	data, err := textfile.Read(path)
	switch {
	case err == nil:
		t, err = parse(data, config)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case has("vocab.json"):
		var f file
		if f, err = readGPT2(dir, config); err != nil {
			return nil, err
		}
		path = filepath.Join(dir, "vocab.json with merges.txt")
		t, err = f.build(config)
	case has("tokenizer.model"):
		return nil, fmt.Errorf("%s is missing, and tokenizer.model is not read: %s", path, convertRemedy)
	default:
		return nil, fmt.Errorf("%w: add it from the original checkpoint, or send token ids with --skip-tokenizer-init",
			err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

const convertRemedy = "write it with save_pretrained of transformers' tokenizer, or name a --tokenizer that has it"

func parse(data []byte, config Config) (*Tokenizer, error) {
	var f file
	err := json.Unmarshal(data, &f)
	// Other models have a vocabulary of another shape, and their name says more than that error would.
	if f.Model.Type != "" && f.Model.Type != "BPE" {
		return nil, unsupported("model", f.Model.Type)
	}
	if err != nil {
		return nil, fmt.Errorf("the file is damaged (%w): repair it, or download it again", err)
	}
	return f.build(config)
}

func (f file) build(config Config) (t *Tokenizer, err error) {
	t = &Tokenizer{}
	decoders := f.Decoder.steps()
	// A byte-level file may set byte_fallback too, where it can never act.
	pieces := f.Model.ByteFallback && (len(decoders) != 1 || decoders[0].Type != "ByteLevel")
	if pieces {
		err = cmp.Or(t.setMetaspace(f.Normalizer.steps(), f.PreTokenizer.steps()), t.setPieceDecoder(decoders))
	} else {
		err = cmp.Or(t.setPreTokenizer(f.PreTokenizer.steps()), checkDecoder(decoders))
	}
	if err := cmp.Or(t.setNormalizer(f.Normalizer.steps()), err); err != nil {
		return nil, err
	}
	added := config.completeAdded(f.AddedTokens, f.Model.Vocab)
	if err := t.setVocabulary(f.Model.Vocab, added, pieces); err != nil {
		return nil, err
	}
	if t.model, err = newBPE(f.Model, pieces); err != nil {
		return nil, err
	}
	if err := t.setPostProcessor(f.PostProcessor.steps()); err != nil {
		return nil, err
	}
	idOf := func(role string) int32 {
		i := slices.IndexFunc(added, func(a addedToken) bool { return a.Content == config.SpecialTokens[role] })
		if i < 0 {
			return noToken
		}
		return added[i].ID
	}
	t.bos, t.eos = idOf("bos_token"), idOf("eos_token")
	if f.addsBOS && t.bos != noToken {
		t.prefix = []int32{t.bos}
	}
	if f.addsEOS && t.eos != noToken {
		t.suffix = []int32{t.eos}
	}
	return t, nil
}

func (t *Tokenizer) setVocabulary(vocab map[string]int32, added []addedToken, pieces bool) error {
	limit := len(vocab) + len(added) + maxUnusedIDs
	put := func(spelling string, id int32, entry token) error {
		if id < 0 || int(id) >= limit {
			return fmt.Errorf("the token %q has the id %d, far outside the vocabulary", spelling, id)
		}
		if missing := int(id) + 1 - len(t.tokens); missing > 0 {
			t.tokens = append(t.tokens, make([]token, missing)...)
		}
		if pieces {
			entry.bytes = unspellPiece(spelling)
		} else {
			entry.bytes, _ = unspell(spelling)
		}
		if other := t.tokens[id].bytes; other != "" && other != entry.bytes {
			return fmt.Errorf("the tokens %q and %q both have the id %d", other, entry.bytes, id)
		}
		t.tokens[id] = entry
		return nil
	}
	for spelling, id := range vocab {
		if err := put(spelling, id, token{}); err != nil {
			return err
		}
	}
	for _, a := range added {
		text, trie := a.Content, &t.rawAdded
		if a.Normalized {
			text, trie = t.normalize(context.Background(), text), &t.normalizedAdded
		}
		trie.insert(text, a)
		if pieces {
			text = a.Content // without the mark that the normalizer puts before it
		}
		if err := put(text, a.ID, token{added: true, special: a.Special}); err != nil {
			return err
		}
	}
	return nil
}

func newBPE(m model, pieces bool) (*bpe, error) {
	b := &bpe{merges: make(map[pair]merge, len(m.Merges))}
	setSymbols := b.setBytes
	if pieces {
		setSymbols = b.setCharacters
	}
	if err := m.checkOptions(setSymbols(m.Vocab)); err != nil {
		return nil, err
	}
	for rank, rule := range m.Merges {
		if len(rule) != 2 {
			return nil, fmt.Errorf("merge %d is %q instead of two tokens", rank, []string(rule))
		}
		left, hasLeft := m.Vocab[rule[0]]
		right, hasRight := m.Vocab[rule[1]]
		result, hasResult := m.Vocab[rule[0]+rule[1]]
		if !hasLeft || !hasRight || !hasResult {
			return nil, fmt.Errorf("merge %d, %q, needs a token that is not in the vocabulary", rank, []string(rule))
		}
		b.merges[pair{left, right}] = merge{rank: int32(rank), result: result}
	}
	if m.IgnoreMerges {
		b.words = make(map[string]int32, len(m.Vocab))
		for spelling, id := range m.Vocab {
			if word, ok := unspell(spelling); pieces {
				b.words[spelling] = id
			} else if ok {
				b.words[word] = id
			}
		}
	}
	return b, nil
}

// setBytes has words begin as bytes. It reports whether every byte has a token.
func (b *bpe) setBytes(vocab map[string]int32) (complete bool) {
	complete = true
	for letter, value := range byteOfLetter {
		id, ok := vocab[string(letter)]
		if !ok {
			id, complete = noToken, false
		}
		b.byteIDs[value] = id
	}
	return complete
}

// checkOptions accepts the two ways of handling the unknown only where every byte has a token.
func (m model) checkOptions(hasEveryByte bool) error {
	switch {
	case len(m.Vocab) == 0:
		return errors.New("model.vocab is empty")
	case m.Dropout != 0:
		return unsupported("BPE option", "dropout")
	case m.Prefix != "":
		return unsupported("BPE option", "continuing_subword_prefix")
	case m.Suffix != "":
		return unsupported("BPE option", "end_of_word_suffix")
	case m.ByteFallback && !hasEveryByte:
		return errors.New("byte_fallback needs a token for every byte, and model.vocab lacks some")
	case m.Unknown != "" && !hasEveryByte:
		return unsupported("BPE option", "unk_token")
	}
	return nil
}
