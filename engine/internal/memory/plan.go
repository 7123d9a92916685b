// Package memory divides a device's memory, and says which flags would help when it is too small.
package memory

import (
	"cmp"
	"fmt"

	"hunch/engine/internal/governor"
	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/tokens"
	"hunch/proposer"
)

const (
	// contextBytes is the most that opening a GPU takes. A device cannot tell that from what other processes hold, so
	// whatever is in use at the start counts as ours up to this much.
	contextBytes = 1 << 30
	// MinGraphBytes is the least that is left for graphs, which hold the arena's address and so are recorded after it
	// is sized. It also covers what the driver allocates at first use.
	MinGraphBytes = 256 << 20
	// MinLogitRows lets a prompt whose log-probabilities are wanted share each read of the head among several rows.
	MinLogitRows = 32
	// sharedCacheBytes bounds the default arena in memory that is shared with everything else.
	sharedCacheBytes = 4 << 30
	// cachedSequences of the longest length are worth keeping as prefixes, however few run at once.
	cachedSequences = 256
)

// Size prints a number of bytes.
type Size int64

func (s Size) String() string {
	if max(s, -s) < 1<<30 {
		return fmt.Sprintf("%.1f MiB", float64(s)/(1<<20))
	}
	return fmt.Sprintf("%.2f GiB", float64(s)/(1<<30))
}

// Job is what the memory is for. Fields with the name of one of the engine's options are that option.
type Job struct {
	// Target is the first rank's share of the model, which alone has the drafter and the logits beside it.
	Target        model.Config
	Ranks         int
	RanksShareGPU bool

	// Drafter is nil if there is none. A draft of any kind has up to DraftTokens. Int4Drafter is for its weights, and
	// FP8Drafter for its activations.
	Drafter                 proposer.Design
	Int4Drafter, FP8Drafter bool
	DraftTokens             int
	// Governed is set if the governor chooses every draft.
	Governed bool

	Cache         device.DType
	PrefixCaching bool

	MaxModelLen, MaxNumSeqs, MaxNumBatchedTokens, MaxLogprobs, BlockSize, NumBlocks int
	GPUMemoryUtilization                                                            float64
	// MaxCacheBytes, if not 0, bounds an arena whose NumBlocks is not given.
	MaxCacheBytes int64
}

// Sequences is the most that run at once.
func (j Job) Sequences() int { return min(j.MaxNumSeqs, j.MaxNumBatchedTokens) }

// DrafterSettings are those that the plan counts on.
func (j Job) DrafterSettings() proposer.Settings {
	return proposer.Settings{
		Rows: j.MaxNumBatchedTokens, Sequences: j.Sequences(),
		Cache: j.Cache, WideKeys: j.Target.WideKeys, Int4: j.Int4Drafter, FP8Inputs: j.FP8Drafter,
	}
}

// Plan is a division. Everything but the arena has a size that is known before loading; the arena gets the rest.
type Plan struct {
	Job
	dev device.Device
	// free is what the device had at the start, and Allowance how much of that the engine may take.
	free, Total, Allowance int64

	// Needs is nil without a drafter.
	Needs  *proposer.Needs
	Limits device.Limits
	// A step has up to Drafts drafted tokens. Limits.LogitRows are the target's, and DraftLogitRows the drafter's.
	Drafts, DraftLogitRows int
	// RankBytes hold the log-probabilities of a step.
	RankBytes int64
	// Weights and Working (scratch, activations, logits) are allocated before the arena, and Graphs after it.
	Weights, DraftWeights, Working, Graphs int64
	graphCalls                             int

	Block Block
	// Context is the longest sequence, and Blocks the size of the arena.
	Context, Blocks int
	// usefulBlocks hold every running sequence at its longest.
	usefulBlocks int
	// followerBlocks, if not 0, is the most that the other ranks have room for.
	followerBlocks int
}

// divide returns a plan even if that does not fit.
func divide(dev device.Device, job Job) (p *Plan, err error) {
	p = &Plan{Job: job, dev: dev, Context: cmp.Or(job.MaxModelLen, job.Target.Context)}
	if p.Context > job.Target.Context {
		return nil, fmt.Errorf("--max-model-len is %d: it must be at most the model's max_position_embeddings, %d, "+
			"unless --rope-scaling or --hf-overrides stretches that", p.Context, job.Target.Context)
	}
	if p.free, p.Total, err = dev.Capacity(); err != nil {
		return nil, err
	}
	if p.Allowance = p.allowance(p.free, p.Total); !dev.Info().OwnMemory {
		p.Allowance = p.free / int64(job.Ranks)
	}

	sequences, rows := job.Sequences(), job.MaxNumBatchedTokens
	if p.Drafts = min(sequences*job.DraftTokens, rows); job.Governed {
		p.Drafts = min(p.Drafts, governor.MostDrafts(sequences))
	}
	logitRows := min(max(sequences+p.Drafts, MinLogitRows), rows)
	p.Weights = p.add(job.Target.Footprint(dev, rows), job.Target.Vocabulary, logitRows)
	shape := job.Target.CacheShape(job.Cache)
	token := tokenBytes{full: shape.Kind(false).TokenBytes(), sliding: shape.Kind(true).TokenBytes()}
	if job.Drafter != nil {
		p.Needs = new(job.Drafter.Needs(dev, job.DrafterSettings()))
		p.DraftLogitRows = min(p.Drafts, sequences*cmp.Or(p.Needs.Longest, job.DraftTokens))
		p.DraftWeights = p.add(p.Needs.Footprint, p.Needs.Vocabulary, p.DraftLogitRows)
		token.full, token.draft = token.full+p.Needs.ObservedBytes, p.Needs.TokenBytes
	}
	p.Block = layBlocks(token, shape.Sliding.Window, job.BlockSize)
	p.Block.Paging = p.Block.With(shape.State, p.Block.Bytes)

	// Sequences share blocks, so a batch's tables can name more than the arena has.
	each := p.blocksFor(p.Context) + p.Block.ForDraft(p.Context)
	// A state may be read from one table, and saved to others. The rows of this pass and the last may be pending.
	each += (1+device.MaxSaves)*p.Block.State() + p.Block.Inputs(job.DraftTokens)
	p.Limits.Blocks, p.Limits.LogitRows = sequences*each+2*p.Block.Inputs(rows), logitRows
	if p.Needs != nil && p.Needs.RowTables {
		p.Limits.Blocks += p.DraftLogitRows * each
	}
	p.usefulBlocks = sequences * each
	// A pass ranks each of its rows at most once.
	p.RankBytes = device.RankedBytes * int64(rows*(1+job.MaxLogprobs))
	p.Working += dev.ScratchBytes(p.Limits) + 4*int64(tokens.SlotsFor(rows)) + p.RankBytes
	return p, p.sizeArena(p.beforeArena())
}

func (p *Plan) beforeArena() int64 { return p.Weights + p.DraftWeights + p.Working }

// allowance is for a device with its own memory.
func (p *Plan) allowance(free, total int64) int64 {
	return min(free, int64(p.GPUMemoryUtilization*float64(total))-min(total-free, contextBytes))
}

// add accounts for a model with its logits, and returns the size of its weights.
func (p *Plan) add(f model.Footprint, vocabulary, logitRows int) (weights int64) {
	p.Limits = p.Limits.Union(f.Limits)
	p.Working += f.Activations + device.LogitBytes(vocabulary, logitRows)
	p.graphCalls += f.GraphCalls
	if each := p.dev.Info().GraphCallBytes; each > 0 {
		p.Graphs = max(int64(p.graphCalls)*each, MinGraphBytes)
	}
	return f.Weights
}

// CacheBytes is the size of the arena.
func (p *Plan) CacheBytes() int64 { return int64(p.Blocks) * p.Block.Bytes }

// ScratchBlocks is the number of first blocks that a pass may use while no sequence runs.
func (p *Plan) ScratchBlocks() int { return min(p.Blocks, p.Limits.Blocks) }

// leastBlocks is the smallest arena that the flags allow.
func (p *Plan) leastBlocks() int { return p.blocksFor(max(p.MaxModelLen, 1)) }

// blocksFor is the most blocks that the target takes for one sequence.
func (p *Plan) blocksFor(tokens int) int { return p.Block.Blocks(tokens, p.MaxNumBatchedTokens) }

// Holds is the longest sequence that fits some blocks.
func (p *Plan) Holds(blocks int) int { return p.Block.Longest(blocks, p.MaxNumBatchedTokens) }

// Resident is the number of blocks that the target holds for a sequence of the full length, once it has read it.
func (p *Plan) Resident() int { return p.Block.Blocks(p.Context, 1) }

// Drafting is the number of blocks that it holds more, while it has the longest drafts.
func (p *Plan) Drafting() int { return p.Block.ForDraft(p.Context) + p.Block.Inputs(p.DraftTokens) }

// FullSequences is the number of those that fit if each takes some blocks more. One at a time may be being read.
func (p *Plan) FullSequences(more int) int {
	return (p.Blocks - (p.blocksFor(p.Context) - p.Resident())) / (p.Resident() + more)
}

// SlidingSaves is the bytes that one would take more, if its sliding layers kept every token.
func (p *Plan) SlidingSaves() int64 {
	if !p.Block.Slides() {
		return 0
	}
	return int64(device.BlocksFor(p.Context, p.Block.SlidingTokens)-p.Block.SlidingBlocks(p.Context, 1)) * p.Block.Bytes
}

// sizeArena sets Blocks and Context from the bytes that are taken before the arena. The arena always holds the longest
// sequence: a context that was not asked for shrinks to it.
func (p *Plan) sizeArena(taken int64) error {
	room, needed, useful := p.Allowance-taken-p.Graphs, p.leastBlocks(), p.usefulBlocks
	fit, asked := int(room/p.Block.Bytes), int(p.MaxCacheBytes/p.Block.Bytes)
	if fit = min(fit, cmp.Or(p.followerBlocks, fit)); p.PrefixCaching {
		useful = useful / p.Sequences() * max(p.Sequences(), cachedSequences)
	}
	switch {
	case p.NumBlocks > 0 && p.NumBlocks < needed:
		return fmt.Errorf("--num-gpu-blocks-override %d holds %d tokens: raise it to %d, or lower --max-model-len %d",
			p.NumBlocks, p.Holds(p.NumBlocks), needed, p.MaxModelLen)
	case p.NumBlocks == 0 && p.MaxCacheBytes > 0 && asked < needed:
		return fmt.Errorf("--kv-cache-memory-bytes %d holds %d tokens: raise it to %d, or lower --max-model-len",
			p.MaxCacheBytes, p.Holds(asked), int64(needed)*p.Block.Bytes)
	case fit < max(needed, p.NumBlocks):
		return p.refusal(taken, max(needed, p.NumBlocks), fit)
	case p.NumBlocks > 0:
		p.Blocks = p.NumBlocks
	case p.MaxCacheBytes > 0:
		p.Blocks = min(fit, useful, asked)
	case p.dev.Info().OwnMemory:
		p.Blocks = min(fit, useful)
	default:
		p.Blocks = max(min(int(min(room/2, sharedCacheBytes)/p.Block.Bytes), useful), needed)
	}
	p.Context = min(p.Context, p.Holds(p.Blocks))
	return nil
}

// taken measures what has been allocated since the plan was made, the driver's rounding included.
func (p *Plan) taken() (int64, error) {
	free, _, err := p.dev.Capacity()
	return p.free - free, err
}

// Settle sizes the arena again, by measurement, once all that comes before it is allocated. Memory that the host shares
// says more about other programs than about this one, so there the estimate stands.
func (p *Plan) Settle() error {
	if !p.dev.Info().OwnMemory {
		return nil
	}
	taken, err := p.taken()
	if err != nil {
		return err
	}
	// Memory that another process has freed meanwhile must not look like ours to spend.
	return p.sizeArena(max(taken, p.beforeArena()))
}

// Audit checks that the warmed-up engine keeps to its allowance, where that can be measured.
func (p *Plan) Audit() error {
	if !p.dev.Info().OwnMemory {
		return nil
	}
	taken, err := p.taken()
	if err != nil || taken <= p.Allowance {
		return err
	}
	excess := taken - p.Allowance
	return fmt.Errorf("the GPU's memory use grew %v past --gpu-memory-utilization %v while starting: if no other "+
		"process took that, set --num-gpu-blocks-override to %d", Size(excess), p.GPUMemoryUtilization,
		max(p.Blocks-int(excess/p.Block.Bytes)-1, 1))
}
