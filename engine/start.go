package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/proposer"
	"hunch/sampler"
	"hunch/scorer"
)

// start brings an engine from its options to a loop that is ready to run. All device memory is allocated here.
func (e *Engine) start(ctx context.Context, dev device.Device) (*loop, error) {
	o, began := e.options, time.Now()
	c, err := readCheckpoints(ctx, o)
	if err != nil {
		return nil, err
	}
	memory, err := planOrAdvise(dev, dev.Info().OwnMemory, o, c)
	if err != nil {
		return nil, err
	}
	o.Logger.Info().Str("model", o.Model).Str("device", dev.Info().Name).
		Stringer("weights", size(memory.weights+memory.draftWeights)).Msg("loading")
	e.followers.follow(c.target, memory)
	r, err := allocate(ctx, dev, c, memory)
	if err != nil {
		return nil, err
	}

	e.text, e.defaults = c.text, newDefaults(c.target.config, c.text, o.Logger)
	e.info = describe(dev, c, memory)
	l := e.newLoop(dev, r, memory)
	if memory.gpu {
		r.touchGraphs(dev, memory)
	}
	if err := e.warmUp(l); err != nil {
		return nil, fmt.Errorf("warming up: %w", err)
	}
	l.policies.fixed = l.policy
	if o.Speculation.adaptive() {
		adaptive := &adaptivePolicy{bounds: e.bounds(r, memory)}
		if adaptive.governor, err = r.calibrate(l, memory); err != nil {
			return nil, fmt.Errorf("timing the models: %w", err)
		}
		l.policy = adaptive
	}
	l.policies.opened, l.onStep = l.policy, o.OnStep
	if err := cmp.Or(memory.audit(dev), e.followers.ready()); err != nil {
		return nil, err
	}
	e.logReady(c, memory, time.Since(began))
	return l, nil
}

// resident is a model on the device, with the buffer for its logits.
type resident struct {
	*model.Model
	logits device.Logits
}

// resources are what the loop has on the device.
type resources struct {
	// draft is zero without a draft model, but for the logits of a speculator.
	target, draft resident
	speculator    *model.Speculator // or nil
	tokens, ranks device.Buffer
}

func allocate(ctx context.Context, dev device.Device, c checkpoints, memory *memoryPlan) (r resources, err error) {
	o := memory.options
	if err := dev.Reserve(memory.limits); err != nil {
		return r, fmt.Errorf("allocating scratch memory: %w", err)
	}
	if r.tokens, err = dev.Alloc(4 * int64(slotsFor(o.MaxNumBatchedTokens))); err != nil {
		return r, fmt.Errorf("allocating the token buffer: %w", err)
	}
	dev.Write(r.tokens, 0, make([]byte, r.tokens.Bytes()))
	if r.ranks, err = dev.Alloc(device.RankedBytes * int64(ranksFor(o))); err != nil {
		return r, fmt.Errorf("allocating the buffer for log-probabilities: %w", err)
	}
	// The draft is the smaller, so a fault in it shows before the long wait for the target.
	if c.draft != nil {
		if r.draft, err = loadResident(ctx, dev, c.draft, o, memory.draftLogitRows); err != nil {
			return r, err
		}
	} else if c.speculator != nil {
		if err := r.loadSpeculator(ctx, dev, c.speculator, memory); err != nil {
			return r, err
		}
	}
	if r.target, err = loadResident(ctx, dev, c.target, o, memory.logitRows); err != nil {
		return r, err
	}

	if err := c.target.followers.await(dev); err != nil {
		return r, err
	}
	if err := memory.settle(dev); err != nil {
		return r, err
	}
	c.target.followers.bind()
	arena, err := dev.Alloc(int64(memory.blocks) * memory.block.bytes)
	if err != nil {
		return r, fmt.Errorf("allocating the cache: %w", err)
	}
	bind := func(m resident, blockTokens int) error {
		shape := m.Config().CacheShape(o.cacheType())
		cache := device.Cache{CacheShape: shape, Arena: arena, BlockBytes: memory.block.bytes, BlockTokens: blockTokens}
		return m.Bind(cache, r.tokens)
	}
	if err := bind(r.target, memory.block.tokens); err != nil || c.draft == nil {
		return r, err
	}
	return r, bind(r.draft, memory.block.draftTokens)
}

func loadResident(ctx context.Context, dev device.Device, c *checkpoint, o Options, logitRows int) (resident, error) {
	m, err := c.load(ctx, dev, o)
	if err != nil {
		return resident{}, err
	}
	logits, err := c.allocateLogits(dev, c.config.Vocabulary, logitRows)
	return resident{m, logits}, err
}

func (e *Engine) newLoop(dev device.Device, r resources, memory *memoryPlan) *loop {
	o, s := e.options, e.options.Speculation
	slotCount := slotsFor(o.MaxNumBatchedTokens)
	l := &loop{
		device: dev, watch: dev, mailbox: e.mailbox, log: o.Logger,
		scheduler: newScheduler(schedulerConfig{
			sequences: o.sequences(), tokenBudget: o.MaxNumBatchedTokens,
			blocks: memory.blocks, blockTokens: memory.block.tokens, draftBlockTokens: memory.block.draftTokens,
		}),
		policy: fixedPolicy{e.bounds(r, memory)},
		scorer: scorer.New(r.target.Model, r.target.logits.Buffer),
		sampler: sampler.New(dev, sampler.Config{
			Tokens: r.tokens, Logits: r.target.logits, DraftLogits: r.draft.logits,
			SyntheticAcceptance: s.SyntheticAcceptance,
		}),
		slots:  slots{buffer: r.tokens, host: make([]int32, slotCount), draftRows: make([]int32, slotCount)},
		ranker: ranker{op: device.Rank{Logits: r.target.logits, Tokens: r.tokens, Out: r.ranks}},
		stats:  newStats(s.Tokens),
	}
	if l.stepTimeout = cmp.Or(o.StepTimeout, cpuStepTimeout); memory.gpu {
		l.stepTimeout = cmp.Or(o.StepTimeout, gpuStepTimeout)
	}
	l.watchdog = e.newWatchdog(l.stepTimeout)
	if r.draft.Model != nil {
		l.draft = proposer.NewDraft(dev, r.draft.Model, r.tokens, r.draft.logits)
	} else if r.speculator != nil {
		l.draft = proposer.NewSpeculator(dev, r.speculator, r.target.Hidden(), r.tokens, r.draft.logits)
	}
	return l
}

func (e *Engine) bounds(r resources, memory *memoryPlan) bounds {
	s := e.options.Speculation
	b := bounds{context: cmp.Or(s.MaxModelLen, memory.context), crowd: s.DisableByBatchSize}
	b.enabled = e.SpeculationEnabled
	if r.draft.Model != nil {
		b.modelContext = min(b.context, r.draft.Config().Context)
	} else if r.speculator != nil {
		b.stages = r.speculator.Stages()
	}
	return b
}

func describe(dev device.Device, c checkpoints, memory *memoryPlan) Info {
	o := memory.options
	info := Info{
		Model: o.Model, Device: dev.Info().Name,
		MaxModelLen: memory.context, Vocabulary: c.target.drawable, HasTokenizer: !o.SkipTokenizerInit,
		KVCacheDType: o.cacheType().String(), NumBlocks: memory.blocks, BlockSize: memory.block.tokens,
		SpeculativeModel: o.Speculation.Model, SpeculativeTokens: o.Speculation.Tokens,
		PrefixCaching: !o.NoPrefixCaching, DummyWeights: o.dummy(),
	}
	if o.wideKeys() {
		info.KVCacheDType = o.KVCacheDType
	}
	if o.Speculation.enabled() {
		info.SpeculativePolicy = o.Speculation.Policy
	}
	if o.Speculation.ngram() {
		info.SpeculativeModel = "ngram"
	}
	if p := o.Speculation.SyntheticAcceptance; p != nil && o.Speculation.enabled() {
		info.SyntheticAcceptance = new(*p)
	}
	return info
}

func (e *Engine) logReady(c checkpoints, memory *memoryPlan, took time.Duration) {
	log, info := e.options.Logger, e.info
	if own := c.target.config.Context; e.options.MaxModelLen == 0 && info.MaxModelLen < own {
		log.Warn().Msgf("the cache holds only %d of the model's %d positions, so that is the maximum context length",
			info.MaxModelLen, own)
	}
	if c.target.config.FP8KeysCostQuality(e.options.cacheType()) {
		log.Warn().Msg("FP8 keys can cost a model with heads this narrow over 1% of perplexity: measure it with " +
			"hunch eval, or use --kv-cache-dtype fp8_values")
	}
	if info.DummyWeights {
		log.Warn().Msg("the weights are dummies: the output means nothing")
	}
	if info.SyntheticAcceptance != nil {
		log.Warn().Msgf("acceptance is synthetic: each drafted token is accepted with probability %v",
			*info.SyntheticAcceptance)
	}
	event := log.Info().Int("max_model_len", info.MaxModelLen).Str("kv_cache_dtype", info.KVCacheDType).
		Stringer("cache", size(int64(memory.blocks)*memory.block.bytes)).
		Int("cache_tokens", memory.blocks*memory.block.tokens).Stringer("working_memory", size(memory.working))
	if info.SpeculativeModel != "" {
		event = event.Str("speculative_model", info.SpeculativeModel).Int("speculative_tokens", info.SpeculativeTokens).
			Str("speculative_policy", info.SpeculativePolicy)
	}
	if e.followers != nil {
		event = event.Int("tensor_parallel_size", e.options.rankCount())
	}
	event.Stringer("took", took.Round(time.Millisecond)).Msg("the engine is ready")
}
