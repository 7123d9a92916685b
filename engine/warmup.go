package engine

import (
	"errors"
	"time"

	"hunch/engine/internal/governor"
	"hunch/internal/device"
)

// scratchBlocks lists blocks for passes that run before any sequence does.
func (p *memoryPlan) scratchBlocks() []int32 {
	blocks := make([]int32, min(p.blocks, p.limits.Blocks))
	for i := range blocks {
		blocks[i] = int32(i)
	}
	return blocks
}

// touchGraphs runs every graph and the largest pass once, because a GPU's driver allocates at first use.
func (r resources) touchGraphs(dev device.Device, memory *memoryPlan) {
	maxRows, blocks := memory.options.MaxNumBatchedTokens, memory.scratchBlocks()
	for _, m := range []resident{r.target, r.draft} {
		if m.Model == nil {
			continue
		}
		for _, rows := range append(graphBuckets(dev.Info(), maxRows), maxRows) {
			m.Forward([]device.Sequence{{Count: min(rows, len(blocks)*m.Cache().BlockTokens), Blocks: blocks}})
		}
	}
}

// warmUp takes real steps, under both verification rules, and leaves no trace of them.
func (e *Engine) warmUp(l *loop) error {
	const tokens = 3 // the second step is the first with a draft
	for _, temperature := range []float64{0, 1} {
		seq, err := e.newSequence(Request{
			Prompt: []int32{0}, MaxTokens: min(tokens, e.info.MaxModelLen-1), IgnoreEOS: true,
			Temperature: &temperature, TopK: new(e.info.Vocabulary / 2), TopP: new(0.9),
			PresencePenalty: temperature, Logprobs: new(1),
		})
		if err != nil {
			return err
		}
		l.scheduler.add(seq)
	}
	for !l.scheduler.idle() {
		if err := l.step(); err != nil {
			return err
		}
	}
	l.stats = newStats(e.info.SpeculativeTokens)
	l.report()
	return nil
}

// calibrate times the models on this device, for a governor's first prices.
func (r resources) calibrate(l *loop, memory *memoryPlan) (*governor.Governor, error) {
	target, err := r.target.calibrate(l, memory)
	var draft *governor.Curve
	if err == nil && r.draft.Model != nil {
		draft, err = r.draft.calibrate(l, memory)
	} else if err == nil && r.speculator != nil {
		draft, err = r.calibrateSpeculator(l, memory)
	}
	return governor.New(target, draft), err
}

func (m resident) calibrate(l *loop, memory *memoryPlan) (*governor.Curve, error) {
	info, blocks := l.device.Info(), memory.scratchBlocks()
	positions := min(len(blocks)*m.Cache().BlockTokens, m.Config().Context)
	maxRows := min(memory.options.MaxNumBatchedTokens, info.GraphRows, positions)
	// A GPU pays for a graph's padding, and hides short attention behind its launches.
	bench := governor.Bench{Rows: graphBuckets(info, maxRows), Pad: m.Rows, Throttles: true, Context: 16384}
	if !memory.gpu {
		bench = unpaddedBench(maxRows, 2048)
	}
	bench.Context = min(bench.Context, positions-maxRows)

	scored := make([]int32, min(maxRows, int(m.logits.Buffer.Bytes()/logitBytes(m.logits.Width, 1))))
	for i := range scored {
		scored[i] = int32(i)
	}
	return l.calibrate(bench, func(context, rows int) {
		m.Forward([]device.Sequence{{Start: context, Count: rows, Blocks: blocks}})
		m.Logits(scored[:min(rows, len(scored))], m.logits.Buffer, 0)
	})
}

// unpaddedBench is for passes that run exactly their live rows.
func unpaddedBench(maxRows, context int) governor.Bench {
	bench := governor.Bench{Pad: func(live int) int { return live }, Context: context}
	for rows := 1; rows <= maxRows; rows += max(1, rows/3) {
		bench.Rows = append(bench.Rows, rows)
	}
	return bench
}

// calibrate fits a curve to the device's time for what pass enqueues.
func (l *loop) calibrate(bench governor.Bench, pass func(context, rows int)) (curve *governor.Curve, err error) {
	bench.Time = func(context, rows int) time.Duration {
		l.watch.Mark()
		pass(context, rows)
		l.watch.Mark()
		var lap [1]time.Duration
		if err == nil {
			err = errors.Join(l.device.Sync(), l.watch.Laps(lap[:]))
		}
		return lap[0]
	}
	curve = governor.Calibrate(bench)
	return curve, err
}
