package engine

import (
	"context"
	"errors"
	"fmt"

	"hunch/engine/internal/memory"
	"hunch/kernels"
)

// Plan is how [Open] would divide a device's memory. Sizes are in bytes. Under tensor parallelism they are the first
// rank's, which alone holds the draft and the logits.
type Plan struct {
	Device string
	// Of the device's Total the engine may take Allowed.
	Total, Allowed int64
	// Working is scratch, activations, logits and graphs.
	Weights, DraftWeights, Working, Cache int64
	// Each other rank has as many Weights, and these. They are 0 with one rank.
	OtherWorking, OtherCache int64

	// The cache holds CacheTokens of the model's, in NumBlocks that it shares with a draft model. With sliding or
	// recurrent layers that is as one sequence, and several short ones hold fewer.
	CacheTokens, NumBlocks int
	MaxModelLen            int
	// FullSequences of MaxModelLen tokens fit in the cache, and FullDraftingSequences with what drafting takes too.
	FullSequences, FullDraftingSequences int
	// Each takes SequenceCache, and would take SlidingSaves more if sliding layers kept what has left their window.
	SequenceCache, SlidingSaves int64
	// SequenceState is the part of that which recurrent layers take, at any length.
	SequenceState int64
}

// PlanOptions configure [PlanMemory].
type PlanOptions struct {
	// GPUMemory, if set, plans for an idle GPU of so many bytes in place of the device at hand.
	GPUMemory int64
}

// PlanMemory reads only configurations, and refuses what does not fit as [Open] would.
func PlanMemory(ctx context.Context, options Options, planOptions PlanOptions) (Plan, error) {
	switch bytes := planOptions.GPUMemory; {
	case bytes < 0:
		return Plan{}, fmt.Errorf("--gpu-memory is %d: it must be above 0", bytes)
	case bytes > 0 && options.Device == "cpu":
		return Plan{}, errors.New("--gpu-memory plans for a GPU, and --device is cpu: leave one out")
	}
	return planOn(ctx, options, planOptions, backend{open: kernels.Open})
}

func planOn(ctx context.Context, o Options, planOptions PlanOptions, on backend) (_ Plan, err error) {
	o = o.withDefaults()
	o.SkipTokenizerInit = true
	if err := o.check(); err != nil {
		return Plan{}, err
	}
	c, err := readCheckpoints(ctx, o, false)
	if err != nil {
		return Plan{}, err
	}
	dev, err := on.open(kernels.Options{Device: o.Device, Invariant: o.Deterministic, AbsentGPU: planOptions.GPUMemory})
	if err != nil {
		return Plan{}, err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	if c.config, err = o.arithmetic(c.config, dev.Info()); err != nil {
		return Plan{}, err
	}
	p, err := memory.New(dev, o.memoryJob(c))
	if err != nil {
		return Plan{}, err
	}
	otherWorking, otherCache := p.FollowerBytes()
	return Plan{
		Device: dev.Info().Name, Total: p.Total, Allowed: p.Allowance,
		Weights: p.Weights, DraftWeights: p.DraftWeights, Working: p.Working + p.Graphs,
		Cache: p.CacheBytes(), CacheTokens: p.Holds(p.Blocks), NumBlocks: p.Blocks,
		OtherWorking: otherWorking, OtherCache: otherCache,
		MaxModelLen: p.Context, FullSequences: p.FullSequences(0),
		FullDraftingSequences: p.FullSequences(p.Drafting()),
		SequenceCache:         int64(p.Resident()) * p.Block.Bytes, SlidingSaves: p.SlidingSaves(),
		SequenceState: int64(p.Block.State()) * p.Block.Bytes,
	}, nil
}

func (o Options) memoryJob(c checkpoints) memory.Job {
	s := o.Speculation
	return memory.Job{
		Target: c.config, Ranks: o.rankCount(), RanksShareGPU: o.RanksShareGPU,
		Drafter: c.design, Int4Drafter: s.Quantization == "int4", FP8Drafter: o.fp8Inputs(), DraftTokens: s.Tokens,
		Governed: s.adaptive() && !s.RoomForFixed, Cache: o.cacheType(), PrefixCaching: !o.NoPrefixCaching,
		MaxModelLen: o.MaxModelLen, MaxNumSeqs: o.MaxNumSeqs, MaxNumBatchedTokens: o.MaxNumBatchedTokens,
		MaxLogprobs: o.MaxLogprobs, BlockSize: o.BlockSize, NumBlocks: o.NumBlocks,
		GPUMemoryUtilization: o.GPUMemoryUtilization, MaxCacheBytes: o.CacheBytes,
	}
}
