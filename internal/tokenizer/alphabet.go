package tokenizer

// byteOfLetter undoes the spelling of tokenizer.json, which writes every byte as a visible character: visible Latin-1
// bytes as themselves, and the other 68, in order, as U+0100 and up.
var byteOfLetter = func() map[rune]byte {
	bytes := make(map[rune]byte, 256)
	standIn := rune(0x100)
	for b := range rune(256) {
		if b > ' ' && b < 0x7f || b > 0xa0 && b != 0xad {
			bytes[b] = byte(b)
		} else {
			bytes[standIn] = byte(b)
			standIn++
		}
	}
	return bytes
}()

// unspell returns the bytes that a token stands for. If it has a character outside the alphabet, it stands for its
// own text, and ok is false.
func unspell(spelling string) (bytes string, ok bool) {
	out := make([]byte, 0, len(spelling))
	for _, letter := range spelling {
		b, ok := byteOfLetter[letter]
		if !ok {
			return spelling, false
		}
		out = append(out, b)
	}
	return string(out), true
}
