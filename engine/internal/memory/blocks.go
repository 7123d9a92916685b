package memory

import (
	"cmp"

	"hunch/internal/device"
)

// Block is how the arena's equal blocks serve layers and models whose tokens differ in size.
type Block struct {
	Bytes int64
	// Paging is the target's. Its Tokens are a multiple of its SlidingTokens, so a cached prefix ends a block of both.
	device.Paging
	// DraftTokens is 0 unless a drafter has a cache.
	DraftTokens int
}

// tokenBytes are what a token takes in each kind of block.
type tokenBytes struct{ full, sliding, draft int64 }

// layBlocks takes the shortest block, from two tiles up, of which the drafter wastes at most an eighth. A fixed number
// of tokens overrides the search.
//
// Where sliding layers take several times the bytes of the others, a block holds so many times more tokens of those.
// The fixed number is then that of the sliding layers.
func layBlocks(token tokenBytes, window, fixed int) Block {
	const tile = device.TileTokens
	times := int(max((token.sliding+token.full/2)/token.full, 1))
	for tokens := cmp.Or(fixed, max(2/times, 1)*tile); ; tokens += tile {
		used := int64(tokens) * max(int64(times)*token.full, token.sliding)
		needed := max(used, tile*token.draft)
		b := Block{Bytes: device.BlockBytesFor(needed), Paging: device.Paging{Tokens: times * tokens}}
		if token.sliding > 0 {
			b.SlidingTokens, b.Window = tokens, window
		}
		if token.draft == 0 {
			return b
		}
		b.DraftTokens = int(b.Bytes/token.draft) / tile * tile
		if fixed > 0 || used >= tile*token.draft && 8*int64(b.DraftTokens)*token.draft >= 7*needed {
			return b
		}
	}
}

// ForDraft is the number of blocks that the drafter takes for a sequence.
func (b Block) ForDraft(tokens int) int {
	if b.DraftTokens == 0 {
		return 0
	}
	return device.BlocksFor(tokens, b.DraftTokens)
}
