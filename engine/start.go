package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"hunch/engine/internal/governor"
	"hunch/engine/internal/memory"
	"hunch/engine/internal/schedule"
	"hunch/internal/device"
	"hunch/internal/tokens"
	"hunch/proposer"
	"hunch/sampler"
	"hunch/scorer"
)

// start brings an engine from its options to a loop that is ready to run. All device memory is allocated here.
func (e *Engine) start(ctx context.Context, dev device.Device) (*loop, error) {
	o, began := e.options, time.Now()
	c, err := readCheckpoints(ctx, o, true)
	if err != nil {
		return nil, err
	}
	if c.config, err = o.arithmetic(c.config, dev.Info()); err != nil {
		return nil, err
	}
	plan, err := memory.New(dev, o.memoryJob(c))
	if err != nil {
		return nil, err
	}
	o.Logger.Info().Str("model", o.Model).Str("device", dev.Info().Name).
		Stringer("weights", memory.Size(plan.Weights+plan.DraftWeights)).Msg("loading")
	c.followers = e.followers.follow(plan)
	r, err := allocate(ctx, dev, c, plan, o)
	if err != nil {
		return nil, err
	}

	e.text, e.defaults = c.text, c.defaults
	e.info = o.describe(dev, c, plan)
	l := e.newLoop(dev, r, plan)
	if err := e.warmUp(l); err != nil {
		return nil, fmt.Errorf("warming up: %w", err)
	}
	if o.governed() {
		if l.speculation.policy, err = l.calibrate(plan); err != nil {
			return nil, fmt.Errorf("timing the models: %w", err)
		}
	}
	l.speculation.opened, l.onStep = l.speculation.policy, o.OnStep
	if err := cmp.Or(plan.Audit(), e.followers.ready()); err != nil {
		return nil, err
	}
	o.suggestFP8(plan.Target, dev.Info())
	e.logReady(plan, time.Since(began))
	return l, nil
}

func (e *Engine) newLoop(dev device.Device, r resources, plan *memory.Plan) *loop {
	o, s := e.options, e.options.Speculation
	// With no proposer, only formats draft, into the rows of logits that absent sequences leave.
	spareRows := 0
	if !s.enabled() {
		spareRows = plan.Limits.LogitRows
	}
	l := &loop{
		device: dev, mailbox: e.mailbox, log: o.Logger, prefixCaching: !o.NoPrefixCaching,
		stepTimeout: cmp.Or(o.StepTimeout, dev.Info().Patience),
		scheduler: schedule.New(schedule.Config{
			Sequences: plan.Sequences(), TokenBudget: o.MaxNumBatchedTokens, Drafts: plan.Drafts, ScoredRows: spareRows,
			Blocks: plan.Blocks, Paging: plan.Block.Paging, DraftBlockTokens: plan.Block.DraftTokens,
			Drafter: plan.Needs, DraftContext: cmp.Or(s.MaxModelLen, plan.Context),
		}),
		scorer: scorer.New(dev, r.target, r.slots, r.logits, r.ranks),
		sampler: sampler.New(dev, sampler.Config{
			Tokens: r.slots.Buffer, Logits: r.logits, DraftLogits: r.draftLogits,
			SyntheticAcceptance: s.SyntheticAcceptance,
		}),
		slots: r.slots, stats: newStats(s.Tokens),
	}
	l.audience.observer, _ = r.drafter.(proposer.Observer)
	l.watchdog = e.newWatchdog(l.stepTimeout)
	l.speculation = speculation{
		options: s, enabled: e.SpeculationEnabled, scheduler: l.scheduler,
		policy: &governor.Fixed{}, drafter: r.drafter,
	}
	if s.SuffixTokens > 0 {
		l.speculation.replies = proposer.NewReplies(s.SuffixTokens)
	}
	if r.draftLogits.Buffer != nil {
		l.speculation.logitRows = make([]int32, tokens.SlotsFor(o.MaxNumBatchedTokens))
	}
	return l
}

// warmUp takes real steps, under both verification rules, and leaves no trace of them.
func (e *Engine) warmUp(l *loop) error {
	const length = 3 // the second step is the first with a draft
	for _, temperature := range []float64{0, 1} {
		j, err := e.newJob(Request{
			MaxTokens: min(length, e.info.MaxModelLen-1), IgnoreEOS: true,
			Temperature: &temperature, TopK: new(e.info.Vocabulary / 2), TopP: new(0.9),
			PresencePenalty: temperature, Logprobs: new(1),
		}, [][]int32{{0}}, 1)
		if err != nil {
			return err
		}
		l.scheduler.Add(j.queued)
	}
	for !l.scheduler.Idle() {
		if err := l.step(); err != nil {
			return err
		}
	}
	l.stats = newStats(e.info.SpeculativeTokens)
	l.speculation.forget()
	l.report()
	return nil
}

func (o Options) describe(dev device.Device, c checkpoints, plan *memory.Plan) Info {
	info := Info{
		Model: o.Model, Device: dev.Info().Name,
		MaxModelLen: plan.Context, Vocabulary: c.drawable, HasTokenizer: !o.SkipTokenizerInit,
		KVCacheDType: o.cacheType().String(), NumBlocks: plan.Blocks, BlockSize: plan.Block.Tokens,
		SpeculativeModel: o.Speculation.Model, SpeculativeTokens: o.Speculation.Tokens,
		PrefixCaching: !o.NoPrefixCaching, DummyWeights: o.dummy(), Deterministic: dev.Info().Invariant,
	}
	if info.ActivationDType = dev.Info().Activation.String(); plan.Target.FP8Inputs {
		info.ActivationDType = device.FP8.String()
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

func (e *Engine) logReady(plan *memory.Plan, took time.Duration) {
	log, info := e.options.Logger, e.info
	if own := plan.Target.Context; e.options.MaxModelLen == 0 && info.MaxModelLen < own {
		log.Warn().Msgf("the cache holds only %d of the model's %d positions, so that is the maximum context length",
			info.MaxModelLen, own)
	}
	if plan.Target.FP8KeysCostQuality(e.options.cacheType()) {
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
		Str("activation_dtype", info.ActivationDType).Stringer("cache", memory.Size(plan.CacheBytes())).
		Int("cache_tokens", plan.Holds(plan.Blocks)).Stringer("working_memory", memory.Size(plan.Working))
	if info.SpeculativeModel != "" {
		event = event.Str("speculative_model", info.SpeculativeModel).Int("speculative_tokens", info.SpeculativeTokens).
			Str("speculative_policy", info.SpeculativePolicy)
	}
	if e.options.Deterministic {
		event = event.Bool("deterministic", true)
	}
	if e.followers != nil {
		event = event.Int("tensor_parallel_size", e.options.rankCount())
	}
	event.Stringer("took", took.Round(time.Millisecond)).Msg("the engine is ready")
}
