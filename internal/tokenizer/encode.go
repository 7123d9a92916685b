package tokenizer

import (
	"context"
	"math"
)

// Encode returns the ids of a text. addSpecial adds what the tokenizer puts around a text, such as Llama 3's BOS; it
// must be false for the output of a chat template, which holds those tokens already.
func (t *Tokenizer) Encode(text string, addSpecial bool) []int32 {
	ids, _ := t.EncodeWithin(context.Background(), text, addSpecial, math.MaxInt) // Only a context makes it fail.
	return ids
}

// EncodeWithin is Encode that gives up when ctx ends, or soon after it has made more than limit ids. It then returns
// those, so a result that is longer than limit may be incomplete.
func (t *Tokenizer) EncodeWithin(ctx context.Context, text string, addSpecial bool, limit int) ([]int32, error) {
	e := encoding{ctx: ctx, limit: limit, merger: merger{bpe: t.model}}
	e.ids = make([]int32, 0, min(len(text)/4, max(limit, 0))+len(t.prefix)+len(t.suffix))
	if addSpecial {
		e.ids = append(e.ids, t.prefix...)
	}

	// The stages are chained from the last to the first.
	onText := e.addWord
	for i := len(t.splitters) - 1; i >= 0; i-- {
		split, next := t.splitters[i], onText
		onText = func(text string) bool { return split(text, next) }
	}
	if start, next := len(e.ids), onText; t.metaspace != nil {
		onText = func(text string) bool { return t.metaspace.split(text, len(e.ids) == start, next) }
	}
	t.rawAdded.split(text, e.addToken, func(text string) bool {
		text = t.normalize(ctx, text)
		return e.goesOn() && t.normalizedAdded.split(text, e.addToken, onText)
	})

	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if addSpecial {
		e.ids = append(e.ids, t.suffix...)
	}
	return e.ids, nil
}

func (t *Tokenizer) normalize(ctx context.Context, text string) string {
	for _, step := range t.normalizers {
		text = step(ctx, text)
	}
	return text
}

// encoding collects the ids of one text. Its methods, like every stage, report whether to go on.
type encoding struct {
	ctx    context.Context
	limit  int
	merger merger
	ids    []int32
}

func (e *encoding) goesOn() bool { return len(e.ids) <= e.limit && e.ctx.Err() == nil }

func (e *encoding) addToken(id int32) bool {
	e.reserve(1)
	e.ids = append(e.ids, id)
	return e.goesOn()
}

func (e *encoding) addWord(word string) bool {
	if id, ok := e.merger.words[word]; ok {
		return e.addToken(id)
	}
	if len(word) > mergeWindow {
		return e.addLongWord(word, mergeWindow)
	}
	return e.addSymbols(e.merger.merge(word))
}

func (e *encoding) addSymbols(symbols []symbol) bool {
	e.reserve(len(symbols))
	for _, s := range symbols {
		e.ids = append(e.ids, s.id)
	}
	return e.goesOn()
}

// reserve makes room for more ids. On millions of them, append would leave four times their size as garbage, and its
// copy could not be preempted: a garbage collection would keep every other goroutine waiting for it.
func (e *encoding) reserve(more int) {
	if len(e.ids)+more <= cap(e.ids) {
		return
	}
	grown := make([]int32, len(e.ids), 2*len(e.ids)+more)
	for i, id := range e.ids { //nolint:staticcheck // copy cannot be preempted either.
		grown[i] = id
	}
	e.ids = grown
}
