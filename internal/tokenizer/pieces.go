package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Tokenizers converted from SentencePiece, as those of Llama 2, Mistral and Gemma are, merge characters where the
// others merge bytes. They write a space as spaceMark, may put one before the text, and spell a character that has no
// token with tokens for its bytes, such as <0xE2>.
const spaceMark = "▁"

// setPieceDecoder takes the one decoder that SentencePiece's converters write.
func (t *Tokenizer) setPieceDecoder(steps []*stage) error {
	if n := len(steps); n > 0 && steps[n-1].Type == "Strip" {
		strip := steps[n-1]
		if strip.Content != " " || strip.Start != 1 || strip.Stop != 0 {
			return errors.New("decoder Strip of anything but one leading space is not supported")
		}
		t.stripsSpace, steps = true, steps[:n-1]
	}
	isType := func(s *stage, name string) bool { return s.Type == name }
	if !slices.EqualFunc(steps, []string{"Replace", "ByteFallback", "Fuse"}, isType) ||
		!steps[0].replaces(spaceMark, " ") {
		return errors.New("with byte_fallback, decoder must be Replace of ▁ by a space, ByteFallback and Fuse")
	}
	return nil
}

func (s *stage) replaces(old, replacement string) bool {
	return s.Pattern.String != nil && *s.Pattern.String == old && s.Content == replacement
}

// splitsNothing recognises Gemma's pre-tokenizer, which cuts at spaces when the normalizer has left none.
func splitsNothing(normalizers, steps []*stage) bool {
	if len(normalizers) == 0 || len(steps) != 1 {
		return false
	}
	last, s := normalizers[len(normalizers)-1], steps[0]
	return last.Type == "Replace" && last.replaces(" ", spaceMark) &&
		s.Type == "Split" && s.Pattern.String != nil && *s.Pattern.String == " " && !s.Invert
}

// setMetaspace takes the pre-tokenizer of newer files. Older ones have none, and mark spaces in the normalizer.
func (t *Tokenizer) setMetaspace(normalizers, steps []*stage) error {
	if len(steps) == 0 || splitsNothing(normalizers, steps) {
		return nil
	}
	s := steps[0]
	if len(steps) > 1 || s.Type != "Metaspace" || s.Replacement != spaceMark {
		return errors.New("with byte_fallback, pre_tokenizer must be null, one Metaspace step that writes ▁, or " +
			"one Split at the spaces that the normalizer has replaced")
	}
	t.metaspace = &metaspace{splits: s.Split == nil || *s.Split}
	switch scheme := s.PrependScheme; {
	case scheme == "never" || s.AddPrefixSpace != nil && !*s.AddPrefixSpace:
	case scheme == "first":
		t.metaspace.beforeFirst = true
	case scheme == "always" || scheme == "":
		t.metaspace.beforeFirst, t.metaspace.beforeLater = true, true
	default:
		return unsupported("pre_tokenizer Metaspace with prepend_scheme", scheme)
	}
	return nil
}

// metaspace marks the spaces of each stretch between added tokens.
type metaspace struct {
	// These put a mark before a stretch that begins without one: at the start of the text, and after a token.
	beforeFirst, beforeLater bool
	// splits begins a word at each mark.
	splits bool
}

func (m *metaspace) split(text string, first bool, yield func(word string) bool) bool {
	text = strings.ReplaceAll(text, " ", spaceMark)
	if (m.beforeLater || m.beforeFirst && first) && !strings.HasPrefix(text, spaceMark) {
		text = spaceMark + text
	}
	for m.splits {
		next := strings.Index(text[1:], spaceMark) + 1
		if next == 0 {
			break
		}
		if !yield(text[:next]) {
			return false
		}
		text = text[next:]
	}
	return yield(text)
}

func byteToken(b int) string { return fmt.Sprintf("<0x%02X>", b) }

// unspellPiece returns the bytes that a token stands for.
func unspellPiece(spelling string) string {
	if digits, ok := strings.CutPrefix(spelling, "<0x"); ok && len(digits) == 3 && digits[2] == '>' {
		if b, err := strconv.ParseUint(digits[:2], 16, 8); err == nil {
			return string([]byte{byte(b)})
		}
	}
	return strings.ReplaceAll(spelling, spaceMark, " ")
}

// setCharacters has words begin as characters. It reports whether every byte has a token to fall back on.
func (b *bpe) setCharacters(vocab map[string]int32) (complete bool) {
	b.characterIDs = map[string]int32{}
	for spelling, id := range vocab {
		if utf8.RuneCountInString(spelling) == 1 {
			b.characterIDs[spelling] = id
		}
	}
	for value := range b.byteIDs {
		if b.byteIDs[value], complete = vocab[byteToken(value)]; !complete && value < utf8.RuneSelf {
			// Gemma's converter puts a tab in the place of <0x09>, which nothing else can need.
			b.byteIDs[value], complete = vocab[string(rune(value))]
		}
		if !complete {
			break
		}
	}
	return complete
}
