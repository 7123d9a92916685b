package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"hunch/engine/internal/memory"
	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/ranks"
	"hunch/internal/tokens"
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
		Device: seat.Device, SharedGPU: seat.SharedGPU, Invariant: seat.Invariant,
		Rank: seat.Rank, Ranks: seat.Size, Links: seat.Links,
	})
}

func (o Options) rankCount() int { return max(o.TensorParallelSize, 1) }

func (o Options) checkRanks() error {
	if o.TensorParallelSize < 0 || o.TensorParallelSize > maxRanks {
		return fmt.Errorf("--tensor-parallel-size is %d: it must be from 1 to %d", o.TensorParallelSize, maxRanks)
	}
	return nil
}

// followers are the ranks beside the engine's own. With one rank they are nil, and their methods do nothing.
type followers struct {
	group *ranks.Group
	plan  *memory.Plan
	// unwatch stops the watch on the context of Open.
	unwatch func() bool
}

// openRanks opens the engine's device, and starts the followers if there are any. release undoes it.
func (e *Engine) openRanks(ctx context.Context, on backend) (device.Device, error) {
	o := e.options
	if o.rankCount() == 1 {
		return on.open(kernels.Options{Device: o.Device, Invariant: o.Deterministic})
	}
	processes, err := kernels.PrepareGroup(
		kernels.Options{Device: o.Device, Ranks: o.rankCount(), SharedGPU: o.RanksShareGPU})
	if err != nil {
		return nil, err
	}
	config := ranks.Config{
		Size: o.rankCount(), Kind: ranks.Kind{Device: o.Device, SharedGPU: o.RanksShareGPU, Invariant: o.Deterministic},
		Join: joinDevice, Processes: processes, Patience: max(rankPatience, o.StepTimeout), Failed: e.loseRanks,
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

// follow makes the followers load and bind by a plan, along with the target.
func (f *followers) follow(plan *memory.Plan) *followers {
	if f != nil {
		f.plan = plan
	}
	return f
}

// load has the followers load their shares from a folder, while rank 0 loads its own.
func (f *followers) load(dir string, o Options) model.Followers {
	if f == nil {
		return nil
	}
	f.group.Load(ranks.Load{
		Dir: dir, Overrides: o.overrides(), Dummy: o.dummy(), Seed: uint64(valueOr(o.Seed, 0)),
		MaxRows: o.MaxNumBatchedTokens, Slots: tokens.SlotsFor(o.MaxNumBatchedTokens),
		Blocks: f.plan.Limits.Blocks, LogitRows: f.plan.Limits.LogitRows,
	}, f.plan.Target)
	return f.group
}

// await waits for the followers to load, and limits the arena to the blocks that each of them has room for.
func (f *followers) await() error {
	if f == nil {
		return nil
	}
	memories, err := f.group.Loaded()
	if err != nil {
		return err
	}
	return f.plan.FitFollowers(memories)
}

// bind gives the followers arenas of as many blocks as rank 0's.
func (f *followers) bind() {
	if f != nil {
		f.group.Bind(f.plan.FollowerCache())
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
