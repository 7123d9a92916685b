package tokenizer

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The reference is the merging of a whole word, which TestEqualsReference holds to the tokenizers library.
func TestWindowsGiveTheIDsOfTheWholeWord(t *testing.T) {
	for _, name := range append([]string{smolLM}, fixtures...) {
		t.Run(name, func(t *testing.T) {
			tok := load(t, name)
			token := rapid.Map(rapid.Int32Range(0, int32(tok.VocabSize())-1), func(id int32) string {
				return string(tok.TokenBytes(id))
			})
			odd := rapid.SampledFrom([]string{" ", "a", "=", spaceMark, "é", "😀", "\x04", "\x80"})
			run := rapid.Custom(func(t *rapid.T) string {
				return strings.Repeat(rapid.OneOf(token, odd).Draw(t, "text"), rapid.IntRange(1, 40).Draw(t, "times"))
			})
			rapid.Check(t, func(t *rapid.T) {
				word := strings.Join(rapid.SliceOfN(run, 1, 30).Draw(t, "runs"), "")
				e := encoding{ctx: t.Context(), limit: math.MaxInt, merger: merger{bpe: tok.model}, ids: []int32{7}}
				want := slices.Clone(e.ids)
				for _, token := range e.merger.merge(word) {
					want = append(want, token.id)
				}
				if e.addLongWord(word, rapid.IntRange(1, 20).Draw(t, "window")); !slices.Equal(e.ids, want) {
					t.Errorf("got %v\nwant %v", e.ids, want)
				}
			})
		})
	}
}

var longTexts = map[string]string{
	"words":        strings.Repeat("the tide 12 ", 100_000),
	"one word":     strings.Repeat("the", 400_000),
	"spaces":       strings.Repeat(" ", 1_200_000),
	"added tokens": strings.Repeat("</s><|im_end|>", 100_000),
}

func TestEncodingStopsAtItsLimit(t *testing.T) {
	const limit = 100
	for _, name := range fixtures {
		tok := load(t, name)
		for kind, text := range longTexts {
			ids, err := tok.EncodeWithin(t.Context(), text, true, limit)
			if err != nil || len(ids) <= limit || len(ids) > limit+2*mergeWindow {
				t.Errorf("%s, %s: %d ids and the error %v", name, kind, len(ids), err)
			}
		}
		want := tok.Encode("the tide", true)
		if got, _ := tok.EncodeWithin(t.Context(), "the tide", true, len(want)); !slices.Equal(got, want) {
			t.Errorf("%s, at the limit: got %v, want %v", name, got, want)
		}
	}
}

// expiring ends once it has been asked often enough, and counts the questions after that.
type expiring struct {
	context.Context
	left int
}

func (c *expiring) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestEncodingEndsWithItsContext(t *testing.T) {
	for _, name := range fixtures {
		tok := load(t, name)
		for _, text := range []string{longTexts["words"], longTexts["one word"], strings.Repeat("\u0301\u0316", 1e5)} {
			ctx := &expiring{t.Context(), 10}
			if _, err := tok.EncodeWithin(ctx, text, true, math.MaxInt); !errors.Is(err, context.Canceled) {
				t.Errorf("%s, %.12q: got the error %v", name, text, err)
			}
			if late := -ctx.left; late > 4 {
				t.Errorf("%s, %.12q: went on for %d more parts", name, text, late)
			}
		}
	}
}

func TestALongWordIsMergedInLittleMemory(t *testing.T) {
	tok, word := load(t, "llama3"), longTexts["one word"]
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	tok.Encode(word, false)
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / uint64(len(word)); each > 25 {
		t.Errorf("allocated %d bytes for each of the word's", each)
	}
}

func TestPiecesJoinToTheText(t *testing.T) {
	text := strings.Repeat("é 😀", 20_000)
	for _, name := range []string{"llama3", "llama2"} {
		tok := load(t, name)
		pieces := slices.Collect(tok.DecodePieces(tok.Encode(text, false), true, false))
		tooLong := func(piece string) bool { return len(piece) > 2*pieceBytes }
		if strings.Join(pieces, "") != text || slices.ContainsFunc(pieces, tooLong) {
			t.Errorf("%s: the %d pieces are too long, or do not join to the text", name, len(pieces))
		}
	}
}
