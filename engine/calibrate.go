package engine

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"time"

	"hunch/engine/internal/governor"
	"hunch/engine/internal/memory"
	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/tokens"
	"hunch/proposer"
	"hunch/sampler"
)

// calibrate times the target and the drafter on this device, for a governor's first prices.
func (l *loop) calibrate(plan *memory.Plan) (*governor.Governor, error) {
	target, err := l.calibrateTarget(plan)
	var draft *governor.Curve
	if err == nil && plan.Needs != nil {
		draft, err = l.calibrateDrafter(plan)
	}
	return governor.New(target, draft, plan.Needs != nil && plan.Needs.OnePass), err
}

func (l *loop) calibrateTarget(plan *memory.Plan) (*governor.Curve, error) {
	positions := min(plan.Holds(plan.ScratchBlocks()), plan.Target.Context)
	solo := plan.Block.Solo(positions, plan.MaxNumBatchedTokens)
	bench := newBench(l.device.Info(), plan.MaxNumBatchedTokens, positions, true)
	l.slots.Reset()
	l.slots.Put(tokens.Text{Prompt: madeUpText(plan, plan.MaxNumBatchedTokens)}, 0, plan.MaxNumBatchedTokens)
	l.slots.Upload()
	return l.fit(bench, func(context, rows int) {
		l.scorer.Begin()
		l.scorer.Add(solo(context, rows), min(rows, l.scorer.LogitRows()))
		l.scorer.Score()
	})
}

// calibrateDrafter times drafts of one token, for made-up jobs. Rows are sequences, as in a step, for as long as there
// can be more of those; but attention is timed on one.
func (l *loop) calibrateDrafter(plan *memory.Plan) (*governor.Curve, error) {
	needs, s := plan.Needs, &l.speculation
	sequences := min(plan.Sequences(), plan.DraftLogitRows)
	// The tables of all jobs together must stay within the limit.
	blocks := device.FirstBlocks(min(plan.Blocks, plan.Limits.Blocks-sequences+1))
	blockTokens := plan.Block.DraftTokens
	maxRows, positions := plan.MaxNumBatchedTokens, len(blocks)*blockTokens
	if blockTokens == 0 {
		maxRows, positions = sequences, sequences+l.device.Info().LongContext
	}
	// An observer's jobs have the target's blocks, a token before their own, and room for the draft after it.
	tableTokens, margin := blockTokens, 0
	if needs.ObservedBytes > 0 {
		blocks, tableTokens, margin = device.FirstBlocks(plan.ScratchBlocks()), plan.Block.Tokens, 1
		positions = min(positions, plan.Context-margin)
	}
	positions = min(positions, cmp.Or(needs.Context, positions))
	greedy, err := sampler.NewRules(sampler.Settings{TopP: 1}, sampler.Adjustments{Repetition: 1})
	if err != nil {
		return nil, err
	}
	source, text := greedy.Source(sampler.Seed{}), madeUpText(plan, positions+margin+sequences)
	add := func(start, count int) {
		start = max(start, margin)
		job := proposer.Job{Text: tokens.Text{Prompt: text[len(s.jobs):][:start+count]}, Source: &source, Drafts: 1}
		job.Sequence = device.Sequence{Start: start, Count: count, Slot: l.slots.Put(job.Text, start, count)}
		if slot := l.slots.Reserve(1); s.logitRows != nil {
			job.LogitRows = s.logitRows[slot:][:1]
		}
		if tableTokens > 0 {
			job.Blocks = blocks[:device.BlocksFor(start+count+margin, tableTokens)]
		}
		s.jobs = append(s.jobs, job)
	}
	return l.fit(newBench(l.device.Info(), maxRows, positions, needs.GraphCalls > 0), func(context, rows int) {
		l.slots.Reset()
		s.jobs = s.jobs[:0]
		for ; rows > 1 && len(s.jobs) < sequences-1 && (context == 0 || blockTokens == 0); rows-- {
			add(context, 1)
		}
		add(context, rows)
		l.slots.Upload()
		s.propose()
	})
}

// madeUpText has tokens that differ, or all rows would choose the same experts and seem almost free.
func madeUpText(plan *memory.Plan, length int) []int32 {
	text, random, ids := make([]int32, length), rand.New(rand.NewPCG(0, 0)), plan.Target.Vocabulary
	if plan.Needs != nil {
		ids = min(ids, cmp.Or(plan.Needs.Vocabulary, ids))
	}
	for i := range text {
		text[i] = random.Int32N(int32(ids))
	}
	return text
}

// newBench is for passes of up to maxRows that stay within some positions, and may be padded to the size of a graph.
func newBench(info device.Info, maxRows, positions int, graphs bool) governor.Bench {
	pad := func(live int) int { return live }
	timed := min(maxRows, info.GraphRows, positions)
	bench := governor.Bench{Pad: pad, Throttles: info.Throttles, Context: min(info.LongContext, positions-timed)}
	if graphs && info.PaysForPadding {
		bench.Rows = model.Buckets(info, timed)
		bench.Pad = func(live int) int { return model.Bucket(live, info.GraphRows) }
		return bench
	}
	for rows := 1; rows <= timed; rows += max(1, rows/3) {
		bench.Rows = append(bench.Rows, rows)
	}
	return bench
}

// fit fits a curve to the device's time for what pass enqueues.
func (l *loop) fit(bench governor.Bench, pass func(context, rows int)) (curve *governor.Curve, err error) {
	bench.Time = func(context, rows int) time.Duration {
		l.device.Mark()
		pass(context, rows)
		l.device.Mark()
		var lap [1]time.Duration
		if err == nil {
			err = errors.Join(l.device.Sync(), l.device.Laps(lap[:]))
		}
		return lap[0]
	}
	curve = governor.Calibrate(bench)
	return curve, err
}
