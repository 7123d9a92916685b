package engine

import (
	"cmp"
	"fmt"

	"hunch/internal/device"
	"hunch/internal/model"
)

const (
	// contextBytes is the most that opening a GPU takes. A device cannot tell that from what other processes hold, so
	// whatever is in use at the start counts as ours up to this much.
	contextBytes = 1 << 30
	// Graphs hold the arena's address, so they are recorded after it is sized. It leaves them a margin, which also
	// covers what the driver allocates at first use.
	graphCallBytes = 12 << 10
	minGraphBytes  = 256 << 20
	// minLogitRows lets a prompt whose log-probabilities are wanted share each read of the head among several rows.
	minLogitRows = 32
	// cpuCacheBytes bounds the default arena on a CPU, whose memory is shared with everything else.
	cpuCacheBytes = 4 << 30
)

// size prints a number of bytes.
type size int64

func (s size) String() string {
	if max(s, -s) < 1<<30 {
		return fmt.Sprintf("%.1f MiB", float64(s)/(1<<20))
	}
	return fmt.Sprintf("%.2f GiB", float64(s)/(1<<30))
}

// blockLayout is how the arena's equal blocks serve two models whose tokens differ in size.
type blockLayout struct {
	bytes               int64
	tokens, draftTokens int
}

// layBlocks takes the shortest block, from two tiles up, of which the draft model wastes at most an eighth. Without
// one, draftTokenBytes is 0. A fixed number of tokens overrides the search.
func layBlocks(tokenBytes, draftTokenBytes int64, fixed int) blockLayout {
	const tile = device.TileTokens
	for tokens := cmp.Or(fixed, 2*tile); ; tokens += tile {
		used := int64(tokens) * tokenBytes
		b := blockLayout{tokens: tokens, bytes: max(used, tile*draftTokenBytes)}
		needed := b.bytes
		b.bytes = device.BlockBytesFor(needed)
		if draftTokenBytes == 0 {
			return b
		}
		b.draftTokens = int(b.bytes/draftTokenBytes) / tile * tile
		if fixed > 0 || used >= tile*draftTokenBytes && 8*int64(b.draftTokens)*draftTokenBytes >= 7*needed {
			return b
		}
	}
}

// memoryPlan divides a device's memory. Everything but the arena has a size that is known before loading; the arena
// gets the rest.
type memoryPlan struct {
	options Options
	gpu     bool
	// free is what the device had at the start, and allowance how much of that the engine may take.
	free, total, allowance int64

	limits                    device.Limits
	logitRows, draftLogitRows int
	// weights and working (scratch, activations, logits) are allocated before the arena, and graphs after it.
	weights, draftWeights, working, graphs int64

	block blockLayout
	// context is the longest sequence, and blocks the size of the arena.
	context, blocks int
	// followerBlocks, if not 0, is the most that the other ranks have room for.
	followerBlocks int
}

// planMemory refuses what will not fit, from configurations alone.
func planMemory(dev device.Device, gpu bool, o Options, c checkpoints) (*memoryPlan, error) {
	p := &memoryPlan{options: o, gpu: gpu, context: cmp.Or(o.MaxModelLen, c.target.config.Context)}
	if p.context > c.target.config.Context {
		return nil, fmt.Errorf("--max-model-len is %d: it must be at most the model's max_position_embeddings, %d",
			p.context, c.target.config.Context)
	}
	var err error
	if p.free, p.total, err = dev.Capacity(); err != nil {
		return nil, err
	}
	p.allowance = p.free / int64(o.rankCount()) // on a CPU the ranks share one memory
	if gpu {
		p.allowance = gpuAllowance(o, p.free, p.total)
	}

	sequences, drafts := o.sequences(), o.Speculation.Tokens
	p.logitRows = min(max(sequences*(drafts+1), minLogitRows), o.MaxNumBatchedTokens)
	p.weights = p.addModel(dev, c.target.config, p.logitRows)
	draftTokenBytes := int64(0)
	if c.draft != nil {
		p.draftLogitRows = min(sequences*drafts, o.MaxNumBatchedTokens)
		p.draftWeights = p.addModel(dev, c.draft.config, p.draftLogitRows)
		draftTokenBytes = c.draft.config.CacheShape(o.cacheType()).TokenBytes()
	} else if c.speculator != nil {
		p.addSpeculator(dev, c.speculator.config, sequences)
	}
	p.block = layBlocks(c.target.config.CacheShape(o.cacheType()).TokenBytes(), draftTokenBytes, o.BlockSize)

	p.limits.LogitRows = p.logitRows
	// Sequences share blocks, so a batch's tables can name more than the arena has.
	p.limits.Blocks = sequences * p.sequenceBlocks()
	p.working += dev.ScratchBytes(p.limits) + 4*int64(slotsFor(o.MaxNumBatchedTokens))
	p.working += device.RankedBytes * int64(ranksFor(o))
	if gpu {
		p.graphs = max(p.graphs, minGraphBytes)
	}
	return p, p.sizeArena(p.weights + p.draftWeights + p.working)
}

func gpuAllowance(o Options, free, total int64) int64 {
	return min(free, int64(o.GPUMemoryUtilization*float64(total))-min(total-free, contextBytes))
}

// addModel accounts for a model's limits, working memory and graphs, and returns the size of its weights.
func (p *memoryPlan) addModel(dev device.Device, c model.Config, logitRows int) int64 {
	info, rows := dev.Info(), p.options.MaxNumBatchedTokens
	p.limits = p.limits.Union(c.Limits(info, rows))
	p.working += c.ActivationBytes(info, rows) + logitBytes(c.Vocabulary, logitRows)
	if p.gpu {
		callsPerLayer := 5
		if p.options.rankCount() > 1 {
			callsPerLayer += 4 // each of two sums is collected and then reduced
		}
		p.graphs += int64(len(graphBuckets(info, rows))*(1+callsPerLayer*c.Layers)) * graphCallBytes
	}
	return c.WeightBytes(dev)
}

func logitBytes(width, rows int) int64 { return 4 * int64(rows) * int64(width) }

// graphBuckets lists the most live rows of each graph that a model records.
func graphBuckets(info device.Info, maxRows int) (buckets []int) {
	for live := 1; live <= min(maxRows, info.GraphRows); live++ {
		live = min(model.Bucket(live, info.GraphRows), maxRows)
		buckets = append(buckets, live)
	}
	return buckets
}

// sequenceBlocks is what both models together take for the longest sequence.
func (p *memoryPlan) sequenceBlocks() int {
	blocks := blocksFor(p.context, p.block.tokens)
	if p.block.draftTokens > 0 {
		blocks += blocksFor(p.context, p.block.draftTokens)
	}
	return blocks
}

// sizeArena sets blocks and context from the bytes that are taken before the arena. The arena always holds the longest
// sequence: a context that was not asked for shrinks to it.
func (p *memoryPlan) sizeArena(taken int64) error {
	o, room := p.options, p.allowance-taken-p.graphs
	fit, needed := int(room/p.block.bytes), max(blocksFor(o.MaxModelLen, p.block.tokens), 1)
	fit = min(fit, cmp.Or(p.followerBlocks, fit))
	switch {
	case o.NumBlocks > 0 && o.NumBlocks < needed:
		return fmt.Errorf("--num-gpu-blocks-override %d holds %d tokens: raise it to %d, or lower --max-model-len %d",
			o.NumBlocks, o.NumBlocks*p.block.tokens, needed, o.MaxModelLen)
	case fit < max(needed, o.NumBlocks):
		return p.refusal(taken, max(needed, o.NumBlocks), fit)
	case o.NumBlocks > 0:
		p.blocks = o.NumBlocks
	case p.gpu:
		p.blocks = min(fit, p.limits.Blocks)
	default:
		p.blocks = max(min(int(min(room/2, cpuCacheBytes)/p.block.bytes), p.limits.Blocks), needed)
	}
	p.context = min(p.context, p.blocks*p.block.tokens)
	return nil
}

func (p *memoryPlan) refusal(taken int64, needed, fit int) error {
	cache := int64(needed) * p.block.bytes
	available := fmt.Sprintf("%v of memory are free", size(p.free))
	remedy := "use a smaller or int4 model, or lower --max-num-seqs or --max-num-batched-tokens"
	if fit > 0 {
		remedy = fmt.Sprintf("lower --max-model-len to %d, or --max-num-seqs, or use an fp8 cache", fit*p.block.tokens)
	}
	if fit > 0 && p.options.NumBlocks > fit {
		remedy = fmt.Sprintf("lower --num-gpu-blocks-override to %d", fit)
	}
	if !p.gpu && p.allowance < p.free {
		available += fmt.Sprintf(", for %d ranks that need that each", p.options.rankCount())
	} else if p.allowance < p.free {
		available = fmt.Sprintf("--gpu-memory-utilization %v of %v leaves %v",
			p.options.GPUMemoryUtilization, size(p.total), size(p.allowance))
		remedy = "raise that, or " + remedy
	}
	sizes := fmt.Sprintf("the model does not fit: it needs %v (weights %v, draft weights %v, working memory %v, "+
		"cache for %d tokens %v), and %s", size(taken+p.graphs+cache), size(p.weights), size(p.draftWeights),
		size(taken+p.graphs-p.weights-p.draftWeights), needed*p.block.tokens, size(cache), available)
	return &fitError{sizes, remedy}
}

// taken measures what has been allocated on a GPU since the plan was made, the driver's rounding included.
func (p *memoryPlan) taken(dev device.Device) (int64, error) {
	free, _, err := dev.Capacity()
	return p.free - free, err
}

// settle sizes the arena again, by measurement, once all that comes before it is allocated. A CPU's free memory says
// more about other programs than about this one, so there the estimate stands.
func (p *memoryPlan) settle(dev device.Device) error {
	if !p.gpu {
		return nil
	}
	taken, err := p.taken(dev)
	if err != nil {
		return err
	}
	// Memory that another process has freed meanwhile must not look like ours to spend.
	return p.sizeArena(max(taken, p.weights+p.draftWeights+p.working))
}

// audit checks that the warmed-up engine keeps to its allowance on a GPU.
func (p *memoryPlan) audit(dev device.Device) error {
	if !p.gpu {
		return nil
	}
	taken, err := p.taken(dev)
	if err != nil || taken <= p.allowance {
		return err
	}
	excess := taken - p.allowance
	return fmt.Errorf("the GPU's memory use grew %v past --gpu-memory-utilization %v while starting: if no other "+
		"process took that, set --num-gpu-blocks-override to %d", size(excess), p.options.GPUMemoryUtilization,
		max(p.blocks-int(excess/p.block.bytes)-1, 1))
}
