package proposer

import (
	"context"

	"hunch/internal/device"
	"hunch/internal/model"
)

// mtpDesign is the target's own layer for multi-token prediction.
type mtpDesign struct{ config model.MTPConfig }

// Own is [Read] for the drafter in the target's checkpoint.
func Own(target Target) (Design, error) {
	config, err := target.Config.MTP()
	return mtpDesign{config}, err
}

func (d mtpDesign) under(dev device.Device, s Settings) model.MTPConfig {
	d.config.Quantize = s.quantize()
	d.config.Config = d.config.On(dev.Info(), s.FP8Inputs)
	return d.config
}

func (d mtpDesign) Needs(dev device.Device, s Settings) Needs {
	c := d.under(dev, s)
	return Needs{
		Footprint: c.Footprint(dev, s.Rows, s.Sequences), ObservedBytes: c.CacheShape(s.Cache).TokenBytes(),
		ReadsState: true, Vocabulary: c.Vocabulary,
	}
}

func (d mtpDesign) Load(
	ctx context.Context, dev device.Device, s Settings, weights model.Source, progress model.Progress,
) (Drafter, error) {
	c := d.under(dev, s)
	m, err := model.LoadMTP(ctx, dev, c, weights, model.Options{MaxRows: s.Rows, Progress: progress}, s.Sequences)
	return &chain{device: dev, model: m, shape: c.CacheShape(s.Cache)}, err
}
