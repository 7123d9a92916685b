package memory

import (
	"testing"

	"pgregory.net/rapid"

	"hunch/internal/device"
)

func TestBlocksServeBothModels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		target, draft := 128*rapid.Int64Range(1, 4096).Draw(t, "target"), 128*rapid.Int64Range(1, 4096).Draw(t, "draft")
		b := layBlocks(tokenBytes{full: target, draft: draft}, 0, 0)
		used, draftUsed := int64(b.Tokens)*target, int64(b.DraftTokens)*draft
		if b.Tokens%device.TileTokens != 0 || b.DraftTokens%device.TileTokens != 0 ||
			device.BlockBytesFor(used) != b.Bytes || draftUsed > b.Bytes || 8*draftUsed < 7*used {
			t.Fatalf("%+v", b)
		}
	})
}

func TestBlocksServeBothKindsOfLayer(t *testing.T) {
	for name, c := range map[string]struct {
		token tokenBytes
		fixed int
		want  [2]int
	}{
		"Gemma 4 31B":                {tokenBytes{full: 10 * 8192, sliding: 50 * 16384}, 0, [2]int{160, 16}},
		"Gemma 3 27B":                {tokenBytes{full: 10 * 8192, sliding: 52 * 8192}, 0, [2]int{80, 16}},
		"Gemma 3 27B, --block-size":  {tokenBytes{full: 10 * 8192, sliding: 52 * 8192}, 32, [2]int{160, 32}},
		"gpt-oss with an EAGLE head": {tokenBytes{full: 19 * 2048, sliding: 18 * 2048}, 0, [2]int{32, 32}},
	} {
		b := layBlocks(c.token, 1024, c.fixed)
		full, sliding := int64(b.Tokens)*c.token.full, int64(b.SlidingTokens)*c.token.sliding
		if [2]int{b.Tokens, b.SlidingTokens} != c.want || max(full, sliding) > b.Bytes ||
			10*min(full, sliding) < 9*b.Bytes {
			t.Errorf("%s: %+v", name, b)
		}
	}
}
