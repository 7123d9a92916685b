package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/ranks"
	"hunch/kernels"
)

const (
	maxRanks = 64
	// A hung rank shows after rankPatience. The loop then has rankGrace to end its requests, before that is done for
	// it. With a server's farewell to its clients they stay under 10 seconds.
	rankPatience = 5 * time.Second
	rankGrace    = time.Second
)

// A follower's process is a copy of the program that opened the engine. It is taken over here, before main, so that
// every such program can use several GPUs.
func init() { ranks.FollowIfAsked(joinDevice) }

func joinDevice(seat ranks.Seat) (device.Device, error) {
	return kernels.Open(kernels.Options{
		Device: seat.Device, Rank: seat.Rank, Ranks: seat.Size, Links: seat.Links, SharedGPU: seat.SharedGPU,
	})
}

func (o Options) rankCount() int { return max(o.TensorParallelSize, 1) }

func (o Options) checkRanks() error {
	if o.TensorParallelSize < 0 || o.TensorParallelSize > maxRanks {
		return fmt.Errorf("--tensor-parallel-size is %d: it must be from 1 to %d", o.TensorParallelSize, maxRanks)
	}
	return nil
}

// divide leaves rank 0's share of the model in the checkpoint's configuration.
func (c *checkpoint) divide(o Options) (err error) {
	if c.config, err = c.config.Share(0, o.rankCount()); err != nil {
		return fmt.Errorf("--tensor-parallel-size %d: %w", o.rankCount(), err)
	}
	return nil
}

// followers are the ranks beside the engine's own. With one rank they are nil, and their methods do nothing.
type followers struct {
	group  *ranks.Group
	target *checkpoint
	memory *memoryPlan
	// unwatch stops the watch on the context of Open.
	unwatch func() bool
}

// openRanks opens the engine's device, and starts the followers if there are any. release undoes it.
func (e *Engine) openRanks(ctx context.Context, on backend) (device.Device, error) {
	o := e.options
	if o.rankCount() == 1 {
		return on.open(kernels.Options{Device: o.Device})
	}
	processes, err := kernels.PrepareGroup(
		kernels.Options{Device: o.Device, Ranks: o.rankCount(), SharedGPU: o.RanksShareGPU})
	if err != nil {
		return nil, err
	}
	config := ranks.Config{
		Size: o.rankCount(), Device: o.Device, SharedGPU: o.RanksShareGPU, Join: joinDevice, Processes: processes,
		Patience: max(rankPatience, o.StepTimeout), Failed: e.loseRanks,
	}
	if on.arrange != nil {
		on.arrange(&config)
	}

	group, err := ranks.Start(config)
	if err != nil {
		return nil, err
	}
	o.Logger.Info().Int("ranks", config.Size).Ints("processes", group.ProcessIDs()).Msg("starting the other ranks")
	unwatch := context.AfterFunc(ctx, func() { group.Fail(ctx.Err()) })
	dev, err := group.Join()
	if err != nil {
		unwatch()
		group.Close()
		return nil, err
	}
	e.followers = &followers{group: group, unwatch: unwatch}
	return dev, nil
}

// release closes the device while the followers still run, because it may have to finish a collective.
func (e *Engine) release(dev device.Device) error {
	if f := e.followers; f != nil {
		f.unwatch()
		defer f.group.Close()
	}
	return dev.Close()
}

// loseRanks ends the engine. The group aborts its device, but a call into a driver may still never return.
func (e *Engine) loseRanks(cause error) {
	if e.Err() == nil && !errors.Is(cause, context.Canceled) {
		e.options.Logger.Error().Err(cause).Msg("the group of ranks ends")
	}
	e.mailbox.shut(cause)
	go func() {
		select {
		case <-e.stopped:
		case <-time.After(rankGrace):
			e.mailbox.abandon(cause)
		}
	}()
}

// follow makes the followers load and bind along with the target.
func (f *followers) follow(target *checkpoint, memory *memoryPlan) {
	if f != nil {
		f.target, f.memory, target.followers = target, memory, f
	}
}

// load has the followers load their shares while rank 0 loads its own. The weights are in the target's folder by now.
func (f *followers) load() model.Followers {
	if f == nil {
		return nil
	}
	o, limits := f.memory.options, f.memory.limits
	f.group.Load(ranks.Load{
		Dir: f.target.dir, Dummy: o.dummy(), Seed: uint64(valueOr(o.Seed, 0)), WideKeys: o.wideKeys(),
		MaxRows: o.MaxNumBatchedTokens, Slots: slotsFor(o.MaxNumBatchedTokens),
		Blocks: limits.Blocks, LogitRows: limits.LogitRows,
	}, f.target.config)
	return f.group
}

func (p *memoryPlan) followerCache() ranks.Cache {
	return ranks.Cache{Type: p.options.cacheType(), Blocks: p.blocks, BlockTokens: p.block.tokens}
}

// followerBytes estimates what each follower takes beside its weights.
func (p *memoryPlan) followerBytes(dev device.Device, share model.Config) (working, cache int64) {
	if p.options.rankCount() == 1 {
		return 0, 0
	}
	own := memoryPlan{options: p.options, gpu: p.gpu}
	own.limits = device.Limits{Blocks: p.limits.Blocks, LogitRows: p.limits.LogitRows}
	if own.addModel(dev, share, 0); p.gpu {
		own.working += max(own.graphs, minGraphBytes)
	}
	return own.working + dev.ScratchBytes(own.limits), int64(p.blocks) * p.followerCache().BlockBytes(share)
}

// await waits for the followers to load, and limits the arena to the blocks that each of their GPUs has room for.
func (f *followers) await(dev device.Device) error {
	if f == nil {
		return nil
	}
	memories, err := f.group.Loaded()
	p := f.memory
	if err != nil || !p.gpu {
		return err
	}
	o, blockBytes := p.options, p.followerCache().BlockBytes(f.target.config)
	for i, m := range memories {
		room, each := gpuAllowance(o, m.FreeBefore, m.Total)-(m.FreeBefore-m.FreeAfter)-p.graphs, blockBytes
		if others := int64(len(memories)); o.RanksShareGPU {
			taken, err := p.taken(dev) // by all ranks
			if err != nil {
				return err
			}
			room, each = p.allowance-taken-(1+others)*p.graphs, p.block.bytes+others*blockBytes
		}
		fit, needed := int(room/each), max(blocksFor(o.MaxModelLen, p.block.tokens), o.NumBlocks, 1)
		if fit < needed {
			return fmt.Errorf("the model does not fit: rank %d has %v left for a cache of %v: see with nvidia-smi "+
				"what else is using its GPU, raise --gpu-memory-utilization, or lower --max-model-len",
				i+1, size(max(room, 0)), size(int64(needed)*each))
		}
		p.followerBlocks = min(fit, cmp.Or(p.followerBlocks, fit))
	}
	return nil
}

// bind gives the followers arenas of as many blocks as rank 0's.
func (f *followers) bind() {
	if f != nil {
		f.group.Bind(f.memory.followerCache())
	}
}

// ready ends the start.
func (f *followers) ready() error {
	if f == nil {
		return nil
	}
	f.unwatch()
	f.group.Ready()
	return f.group.Err()
}
