package tokenizer

import "unicode/utf8"

// mergeWindow is how many bytes of a word are merged at a time, at some 30 bytes of memory for each. A word can be as
// long as the text, and for Llama 2, Mistral and Gemma it always is.
const mergeWindow = 4 << 10

// anchor is a token of a long word from which merging can resume.
type anchor struct{ index, start int } // in the ids, and in the word

// addLongWord gives the ids that merging the whole word would, a window at a time.
//
// A sequence of tokens is what the merges make of its text exactly if each pair of neighbours is. So each window starts
// at a token that the last one gave, and if that token comes out again, all before it stand. Otherwise the window
// reaches back to the anchor before.
func (e *encoding) addLongWord(word string, window int) bool {
	anchors := []anchor{{index: len(e.ids)}}
	for end := 0; end < len(word); {
		end = characterBoundary(word, end+window)
		from := anchors[len(anchors)-1]
		tokens := e.merger.merge(word[from.start:end])
		for len(anchors) > 1 && tokens[0].id != e.ids[from.index] {
			anchors = anchors[:len(anchors)-1]
			from = anchors[len(anchors)-1]
			tokens = e.merger.merge(word[from.start:end])
		}
		if e.ids = e.ids[:from.index]; !e.addSymbols(tokens) {
			return false
		}
		// The last tokens are the likeliest to change with what follows them.
		if i := len(tokens) * 7 / 8; i > 0 {
			anchors = append(anchors, anchor{from.index + i, from.start + int(tokens[i].start)})
		}
	}
	return true
}

// characterBoundary returns the first place from at on that is not inside a character, or the text's length.
func characterBoundary(text string, at int) int {
	for last := at + utf8.UTFMax - 1; at < min(last, len(text)) && !utf8.RuneStart(text[at]); {
		at++
	}
	return min(at, len(text))
}
