package proposer

import (
	"context"
	"errors"
	"fmt"

	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/tokenizer"
)

// draftModelDesign is a small model with the target's tokenizer.
type draftModelDesign struct{ config model.Config }

func readDraftModel(dir string, target Target) (Design, error) {
	config, err := model.ReadConfig(dir)
	if err == nil && len(config.Recurrent.Layers) > 0 {
		err = errors.New("a model with recurrent layers cannot be a draft model: use mtp, ngram or another draft")
	}
	if err != nil || target.Tokenizer == nil {
		return draftModelDesign{config}, err
	}
	own, err := tokenizer.Load(dir)
	if err != nil {
		return nil, err
	}
	if err := tokenizer.Compare(target.Tokenizer, own); err != nil {
		return nil, fmt.Errorf("its tokenizer is not that of --model: %w; choose a draft of the same family, or ngram",
			err)
	}
	return draftModelDesign{config}, nil
}

func (d draftModelDesign) under(dev device.Device, s Settings) model.Config {
	d.config.Quantize, d.config.WideKeys = s.quantize(), s.WideKeys
	return d.config.On(dev.Info(), s.FP8Inputs)
}

func (d draftModelDesign) Needs(dev device.Device, s Settings) Needs {
	c := d.under(dev, s)
	return Needs{
		Footprint: c.Footprint(dev, s.Rows), TokenBytes: c.CacheShape(s.Cache).TokenBytes(),
		Context: c.Context, Vocabulary: c.Vocabulary,
	}
}

func (d draftModelDesign) Load(
	ctx context.Context, dev device.Device, s Settings, weights model.Source, progress model.Progress,
) (Drafter, error) {
	c := d.under(dev, s)
	m, err := model.Load(ctx, dev, c, weights, model.Options{MaxRows: s.Rows, Progress: progress})
	return &draftModel{device: dev, model: m, shape: c.CacheShape(s.Cache)}, err
}

// draftModel takes one pass for each token of the longest draft.
type draftModel struct {
	device device.Device
	model  *model.Model
	shape  device.CacheShape
	logits device.Buffer
	drawer drawer

	sequences []device.Sequence
	lastRows  []int32
}

func (d *draftModel) Bind(b Binding) error { return d.bind(b, b.Slots) }

// bind has the model read its ids from tokens.
func (d *draftModel) bind(b Binding, tokens device.Buffer) error {
	d.logits, d.drawer, b.Cache.CacheShape = b.Logits.Buffer, newDrawer(d.device, b), d.shape
	if err := d.model.Bind(b.Cache, tokens); err != nil {
		return err
	}
	d.model.Rehearse(b.Blocks)
	return nil
}

func (d *draftModel) Propose(jobs []Job) {
	for d.drawer.firstRow = 0; len(jobs) > 0; jobs = d.drawer.draw(jobs) {
		d.sequences, d.lastRows = d.sequences[:0], d.lastRows[:0]
		rows := 0
		for i := range jobs {
			d.sequences = append(d.sequences, jobs[i].Sequence)
			if rows += jobs[i].Count; jobs[i].Drafts > 0 {
				d.lastRows = append(d.lastRows, int32(rows-1))
			}
		}
		d.model.Forward(d.sequences)
		d.model.Logits(d.lastRows, d.logits, d.drawer.firstRow)
	}
}
