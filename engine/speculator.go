package engine

import (
	"context"
	"fmt"

	"hunch/engine/internal/governor"
	"hunch/internal/device"
	"hunch/internal/model"
)

// An MLP speculator takes the draft model's place: the policies, the governor and the counters know both as
// governor.Model. It has no cache and never lags, but its drafts are no longer than it has stages.

// speculatorCheckpoint is a checkpoint whose own config is unused.
type speculatorCheckpoint struct {
	*checkpoint
	config model.SpeculatorConfig
}

// readSpeculator takes a checkpoint that has been resolved. It has no tokenizer, so only widths can be held against the
// target's.
func readSpeculator(c, target *checkpoint, quantize model.Quantize) (*speculatorCheckpoint, error) {
	config, err := model.ReadSpeculatorConfig(c.dir)
	if err != nil {
		return nil, err
	}
	if config.Hidden != target.config.Hidden {
		return nil, fmt.Errorf("its emb_dim is %d, and the hidden_size of --model is %d: choose the speculator that "+
			"was trained for this model", config.Hidden, target.config.Hidden)
	}
	config.Quantize, c.drawable = quantize, min(config.Vocabulary, target.drawable)
	return &speculatorCheckpoint{c, config}, nil
}

// addSpeculator accounts for a speculator that drafts for so many sequences.
func (p *memoryPlan) addSpeculator(dev device.Device, c model.SpeculatorConfig, sequences int) {
	p.draftLogitRows = min(sequences*min(p.options.Speculation.Tokens, c.Stages), p.options.MaxNumBatchedTokens)
	p.limits = p.limits.Union(c.Limits())
	p.working += c.ActivationBytes(dev.Info(), sequences) + logitBytes(c.Vocabulary, p.draftLogitRows)
	p.draftWeights = c.WeightBytes(dev)
}

func (r *resources) loadSpeculator(
	ctx context.Context, dev device.Device, c *speculatorCheckpoint, memory *memoryPlan,
) error {
	o := memory.options
	source, err := c.source(ctx, o)
	if err != nil {
		return err
	}
	options := model.Options{MaxRows: o.sequences(), Progress: c.progress(o)}
	if r.speculator, err = model.LoadSpeculator(ctx, dev, c.config, source, options); err != nil {
		return c.blame(err)
	}
	r.draft.logits, err = c.allocateLogits(dev, c.config.Vocabulary, memory.draftLogitRows)
	return err
}

// calibrateSpeculator times the first stage. A row is a sequence, whose length costs nothing.
func (r resources) calibrateSpeculator(l *loop, memory *memoryPlan) (*governor.Curve, error) {
	zeros := make([]int32, memory.options.sequences())
	return l.calibrate(unpaddedBench(len(zeros), 1<<30), func(_, rows int) {
		r.speculator.Predict(model.Prediction{
			States: r.target.Hidden(), Tokens: r.tokens, Rows: zeros[:rows], Slots: zeros[:rows],
			Logits: r.draft.logits.Buffer,
		})
	})
}
