package cpu

import (
	"testing"

	"hunch/internal/device"
	"hunch/internal/model"
)

// rig is a model with random weights on a device of its own.
type rig struct {
	*model.Model
	testing.TB
	device         *backend
	tokens, logits device.Buffer
	freeBlocks     []int32
}

type rigOptions struct {
	cache       device.DType
	blockTokens int
	// rows bounds a pass, logitRows a head, and tokens all sequences together.
	rows, logitRows, tokens int
}

func newRig(t testing.TB, d *backend, c model.Config, o rigOptions) *rig {
	limits := c.Limits(d.Info(), o.rows)
	limits.LogitRows, limits.Blocks = o.logitRows, o.tokens/o.blockTokens
	succeed(t, d.Reserve(limits))
	r := &rig{
		Model: must(model.Load(t.Context(), d, c, model.Dummy(1), model.Options{MaxRows: o.rows}))(t),
		TB:    t, device: d,
		tokens: must(d.Alloc(int64(4 * o.tokens)))(t),
		logits: must(d.Alloc(int64(4 * o.logitRows * c.Vocabulary)))(t),
	}
	cache := device.Cache{CacheShape: c.CacheShape(o.cache), BlockTokens: o.blockTokens}
	cache.BlockBytes = device.BlockBytesFor(int64(o.blockTokens) * cache.TokenBytes())
	cache.Arena = must(d.Alloc(int64(limits.Blocks) * cache.BlockBytes))(t)
	succeed(t, r.Bind(cache, r.tokens))

	ids := make([]int32, o.tokens)
	for slot := range ids {
		ids[slot] = int32(device.Noise(1).With(uint64(slot)) % device.Noise(c.Vocabulary))
	}
	d.Write(r.tokens, 0, device.Bytes(ids))
	for block := range limits.Blocks {
		r.freeBlocks = append(r.freeBlocks, int32(limits.Blocks-1-block))
	}
	return r
}

// takeBlocks returns room for a sequence.
func (r *rig) takeBlocks(tokens int) []int32 {
	n := r.Cache().BlocksFor(tokens)
	blocks := r.freeBlocks[:n]
	r.freeBlocks = r.freeBlocks[n:]
	return blocks
}

// step runs a pass, and the head on some of its rows.
func (r *rig) step(sequences []device.Sequence, first, rows int) {
	heads := make([]int32, rows)
	for i := range heads {
		heads[i] = int32(first + i)
	}
	r.Forward(sequences)
	r.Logits(heads, r.logits, 0)
	succeed(r, r.device.Sync())
}
