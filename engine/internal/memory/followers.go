package memory

import (
	"cmp"
	"fmt"

	"hunch/internal/device"
	"hunch/internal/ranks"
)

// FollowerCache is the arena of each rank but the first. It has as many blocks, without the drafter's part of them.
func (p *Plan) FollowerCache() ranks.Cache {
	return ranks.Cache{
		Type: p.Cache, Blocks: p.Blocks, BlockTokens: p.Block.Tokens, SlidingBlockTokens: p.Block.SlidingTokens,
		StateBlockBytes: p.Block.BlockBytes,
	}
}

// FollowerBytes estimates what each of those ranks takes beside its weights.
func (p *Plan) FollowerBytes() (working, cache int64) {
	if p.Ranks == 1 {
		return 0, 0
	}
	own := Plan{dev: p.dev, Limits: device.Limits{Blocks: p.Limits.Blocks, LogitRows: p.Limits.LogitRows}}
	own.add(p.Target.Footprint(p.dev, p.MaxNumBatchedTokens), 0, 0)
	working = own.Working + own.Graphs + p.dev.ScratchBytes(own.Limits)
	return working, int64(p.Blocks) * p.FollowerCache().BlockBytes(p.Target)
}

// FitFollowers limits the arena, from the next Settle, to the blocks that each of them has room for after loading.
func (p *Plan) FitFollowers(memories []ranks.Memory) error {
	if !p.dev.Info().OwnMemory {
		return nil
	}
	blockBytes := p.FollowerCache().BlockBytes(p.Target)
	for i, m := range memories {
		room, each := p.allowance(m.FreeBefore, m.Total)-(m.FreeBefore-m.FreeAfter)-p.Graphs, blockBytes
		if others := int64(len(memories)); p.RanksShareGPU {
			taken, err := p.taken() // by all ranks
			if err != nil {
				return err
			}
			room, each = p.Allowance-taken-(1+others)*p.Graphs, p.Block.Bytes+others*blockBytes
		}
		fit, needed := int(room/each), max(p.leastBlocks(), p.NumBlocks)
		if fit < needed {
			return fmt.Errorf("the model does not fit: rank %d has %v left for a cache of %v: see with nvidia-smi "+
				"what else is using its GPU, raise --gpu-memory-utilization, or lower --max-model-len",
				i+1, Size(max(room, 0)), Size(int64(needed)*each))
		}
		p.followerBlocks = min(fit, cmp.Or(p.followerBlocks, fit))
	}
	return nil
}
