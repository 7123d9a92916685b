package tokenizer

import (
	"iter"
	"slices"
	"strings"
	"unicode/utf8"
)

const replacement = string(utf8.RuneError)

// pieceBytes is the length at which a piece of decoded text ends.
const pieceBytes = 16 << 10

// Decode returns the text of ids. Unknown ids are left out, and bytes that form no character become U+FFFD.
func (t *Tokenizer) Decode(ids []int32, skipSpecial bool) string {
	return strings.Join(slices.Collect(t.DecodePieces(ids, skipSpecial, false)), "")
}

// DecodeContinuation is Decode for ids that follow others. It keeps a leading space, which at the start of a text may
// be one that Encode added.
func (t *Tokenizer) DecodeContinuation(ids []int32, skipSpecial bool) string {
	return strings.Join(slices.Collect(t.DecodePieces(ids, skipSpecial, true)), "")
}

// DecodePieces yields the text of Decode, or of DecodeContinuation, in short pieces of whole characters.
func (t *Tokenizer) DecodePieces(ids []int32, skipSpecial, continuation bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		decoder, rest := t.NewDecoder(skipSpecial), ids
		var piece []byte
		for first := true; len(rest) > 0; first = false {
			for piece = piece[:0]; len(rest) > 0 && len(piece) < pieceBytes; rest = rest[1:] {
				piece = append(piece, decoder.Next(rest[0])...)
			}
			if len(rest) == 0 {
				piece = append(piece, decoder.Flush()...)
			}
			text := string(piece)
			if first && t.stripsSpace && !continuation {
				text = strings.TrimPrefix(text, " ")
			}
			if !yield(text) {
				return
			}
		}
	}
}

// Decoder decodes one sequence as it grows, at a cost that does not depend on its length. All that Next and Flush
// return is valid UTF-8, and joined it equals DecodeContinuation of the whole.
type Decoder struct {
	tokenizer   *Tokenizer
	skipSpecial bool
	held        string // the first one to three bytes of a character
}

// NewDecoder returns a decoder for one sequence. It is not safe for concurrent use.
func (t *Tokenizer) NewDecoder(skipSpecial bool) *Decoder {
	return &Decoder{tokenizer: t, skipSpecial: skipSpecial}
}

// Next returns the text that a token completes. The start of a character is held back until its end arrives.
func (d *Decoder) Next(id int32) string {
	token := d.tokenizer.token(id)
	if token.special && d.skipSpecial {
		return ""
	}
	rest := d.held + token.bytes
	d.held = ""
	if utf8.ValidString(rest) {
		return rest
	}
	var text []byte
	for utf8.FullRuneInString(rest) {
		r, size := utf8.DecodeRuneInString(rest)
		if r == utf8.RuneError && size == 1 {
			size = brokenLength(rest)
		}
		text, rest = utf8.AppendRune(text, r), rest[size:]
	}
	d.held = rest
	return string(text)
}

// Flush ends the sequence. It returns U+FFFD if that cuts a character short.
func (d *Decoder) Flush() string {
	if d.held == "" {
		return ""
	}
	d.held = ""
	return replacement
}

// brokenLength measures the ill-formed sequence that s starts with: the longest run that could have begun a
// character, or else one byte. Unicode recommends one U+FFFD for each, and the reference follows it. Go's own
// conversions write one for each byte or one for a whole run.
func brokenLength(s string) int {
	n := 1
	for n < len(s) && !utf8.FullRuneInString(s[:n+1]) {
		n++
	}
	return n
}
