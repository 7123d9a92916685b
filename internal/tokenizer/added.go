package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// addedToken is a text that becomes one token wherever it occurs, before any splitting or merging.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"` // not inside a word
	LeftStrip  bool   `json:"lstrip"`      // swallows the white space before it
	RightStrip bool   `json:"rstrip"`      // swallows the white space after it
	Normalized bool   `json:"normalized"`  // looked for after the normalizer
	Special    bool   `json:"special"`     // can be skipped in decoding
}

// addedTokens is a trie over bytes.
type addedTokens struct {
	token    *addedToken
	children map[byte]*addedTokens
}

func (node *addedTokens) insert(text string, token addedToken) {
	for i := range len(text) {
		if node.children == nil {
			node.children = map[byte]*addedTokens{}
		}
		if node.children[text[i]] == nil {
			node.children[text[i]] = &addedTokens{}
		}
		node = node.children[text[i]]
	}
	node.token = &token
}

// longest returns the longest token that text starts with, or nil.
func (node *addedTokens) longest(text string) (token *addedToken, length int) {
	for i := range len(text) {
		if node = node.children[text[i]]; node == nil {
			break
		}
		if node.token != nil {
			token, length = node.token, i+1
		}
	}
	return token, length
}

// split reports the added tokens of a text and the non-empty stretches between them, in order.
func (node *addedTokens) split(text string, onToken func(id int32) bool, onText func(string) bool) bool {
	done := 0
	for at := 0; at < len(text) && node.children != nil; {
		token, length := node.longest(text[at:])
		start, end := at, at+length
		at += max(length, 1)
		if token == nil || token.SingleWord && touchesWord(text[:start], text[end:]) {
			continue
		}
		before := text[min(done, start):start]
		if token.LeftStrip {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		if token.RightStrip {
			end = len(text) - len(strings.TrimLeftFunc(text[max(end, done):], unicode.IsSpace))
		}
		if before != "" && !onText(before) || !onToken(token.ID) {
			return false
		}
		done = end
	}
	return done >= len(text) || onText(text[done:])
}

func touchesWord(before, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	first, _ := utf8.DecodeRuneInString(after)
	return isWordCharacter(last) || isWordCharacter(first)
}

// isWordCharacter is \w as Unicode's regular expression standard defines it.
func isWordCharacter(r rune) bool {
	return unicode.In(r, unicode.L, unicode.Nl, unicode.Other_Alphabetic, unicode.M, unicode.Nd, unicode.Pc,
		unicode.Join_Control)
}
