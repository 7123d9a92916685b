package engine

import (
	"context"
	"fmt"

	"hunch/engine/internal/memory"
	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/tokens"
	"hunch/proposer"
)

// resources are all that an engine has on its device.
type resources struct {
	target  *model.Model
	drafter proposer.Drafter // nil if there is none
	// draftLogits is zero unless the drafter draws from logits.
	logits, draftLogits device.Logits
	slots               *tokens.Slots
	ranks               device.Buffer
}

// allocate carries out a plan. The arena comes last, and gets what is found to be left.
func allocate(
	ctx context.Context, dev device.Device, c checkpoints, plan *memory.Plan, o Options,
) (r resources, err error) {
	if err := dev.Reserve(plan.Limits); err != nil {
		return r, fmt.Errorf("allocating scratch memory: %w", err)
	}
	if r.slots, err = tokens.NewSlots(dev, o.MaxNumBatchedTokens); err != nil {
		return r, err
	}
	if r.ranks, err = dev.Alloc(plan.RankBytes); err != nil {
		return r, fmt.Errorf("allocating the buffer for log-probabilities: %w", err)
	}
	// The drafter is the smaller, so a fault in it shows before the long wait for the target.
	if c.design != nil {
		if r.drafter, err = c.loadDrafter(ctx, dev, o, plan.DrafterSettings()); err != nil {
			return r, err
		}
		if r.draftLogits, err = c.allocateLogits(dev, plan.Needs.Vocabulary, plan.DraftLogitRows); err != nil {
			return r, err
		}
	}
	if r.target, err = c.loadTarget(ctx, dev, o); err != nil {
		return r, err
	}
	if r.logits, err = c.allocateLogits(dev, plan.Target.Vocabulary, plan.Limits.LogitRows); err != nil {
		return r, err
	}
	if err := c.followers.await(); err != nil {
		return r, err
	}
	if err := plan.Settle(); err != nil {
		return r, err
	}
	c.followers.bind()
	return r, r.bind(dev, plan)
}

func (r resources) bind(dev device.Device, plan *memory.Plan) error {
	arena, err := dev.Alloc(plan.CacheBytes())
	if err != nil {
		return fmt.Errorf("allocating the cache: %w", err)
	}
	cache := device.Cache{Arena: arena, BlockBytes: plan.Block.Bytes, BlockTokens: plan.Block.DraftTokens}
	binding := proposer.Binding{
		Slots: r.slots.Buffer, Logits: r.draftLogits, Cache: cache, Blocks: plan.ScratchBlocks(),
		States: r.target.Hidden(), Lent: r.target.Lend(),
	}
	cache.CacheShape, cache.BlockTokens = plan.Target.CacheShape(plan.Cache), plan.Block.Tokens
	cache.SlidingBlockTokens = plan.Block.SlidingTokens
	if observer, ok := r.drafter.(proposer.Observer); ok {
		r.target.Tap(observer.Taps())
		binding.Cache.BlockTokens, binding.Cache.Offset = cache.BlockTokens, cache.Kind(false).UsedBytes()
	}
	if err := r.target.Bind(cache, r.slots.Buffer); err != nil {
		return err
	}
	if r.target.Rehearse(plan.ScratchBlocks()); r.drafter == nil {
		return nil
	}
	return r.drafter.Bind(binding)
}

// allocateLogits lets only the ids that the target may draw be drawn.
func (c checkpoints) allocateLogits(dev device.Device, width, rows int) (device.Logits, error) {
	if width == 0 {
		return device.Logits{}, nil
	}
	buffer, err := dev.Alloc(device.LogitBytes(width, rows))
	if err != nil {
		return device.Logits{}, fmt.Errorf("allocating %d rows of logits: %w", rows, err)
	}
	return device.Logits{Buffer: buffer, Width: width, Drawable: min(width, c.drawable)}, nil
}
