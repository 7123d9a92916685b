package memory

import (
	"cmp"

	"hunch/internal/device"
)

// Block is how the arena's equal blocks serve two models whose tokens differ in size.
type Block struct {
	Bytes int64
	// DraftTokens is 0 unless a drafter has a cache.
	Tokens, DraftTokens int
}

// layBlocks takes the shortest block, from two tiles up, of which the drafter wastes at most an eighth. A fixed number
// of tokens overrides the search.
func layBlocks(tokenBytes, draftTokenBytes int64, fixed int) Block {
	const tile = device.TileTokens
	for tokens := cmp.Or(fixed, 2*tile); ; tokens += tile {
		used := int64(tokens) * tokenBytes
		needed := max(used, tile*draftTokenBytes)
		b := Block{Tokens: tokens, Bytes: device.BlockBytesFor(needed)}
		if draftTokenBytes == 0 {
			return b
		}
		b.DraftTokens = int(b.Bytes/draftTokenBytes) / tile * tile
		if fixed > 0 || used >= tile*draftTokenBytes && 8*int64(b.DraftTokens)*draftTokenBytes >= 7*needed {
			return b
		}
	}
}

// For is the number of blocks that both models together take for a sequence.
func (b Block) For(tokens int) int {
	blocks := device.BlocksFor(tokens, b.Tokens)
	if b.DraftTokens > 0 {
		blocks += device.BlocksFor(tokens, b.DraftTokens)
	}
	return blocks
}
