package memory

import (
	"testing"

	"pgregory.net/rapid"

	"hunch/internal/device"
)

func TestBlocksServeBothModels(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		target, draft := 128*rapid.Int64Range(1, 4096).Draw(t, "target"), 128*rapid.Int64Range(1, 4096).Draw(t, "draft")
		b := layBlocks(target, draft, 0)
		used, draftUsed := int64(b.Tokens)*target, int64(b.DraftTokens)*draft
		if b.Tokens%device.TileTokens != 0 || b.DraftTokens%device.TileTokens != 0 ||
			device.BlockBytesFor(used) != b.Bytes || draftUsed > b.Bytes || 8*draftUsed < 7*used {
			t.Fatalf("%+v", b)
		}
	})
}
