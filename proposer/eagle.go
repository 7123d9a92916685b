package proposer

import (
	"context"

	"hunch/internal/device"
	"hunch/internal/model"
)

func init() { Register(readEagle) }

// eagleDesign is an EAGLE-3 head.
type eagleDesign struct{ config model.EagleConfig }

func readEagle(dir string, target Target) (Design, error) {
	if model.HeadKind(dir) != "eagle3" {
		return nil, nil
	}
	config, err := model.ReadEagleConfig(dir, target.Config)
	return eagleDesign{config}, err
}

func (d eagleDesign) under(s Settings) model.EagleConfig {
	d.config.Quantize, d.config.WideKeys = s.quantize(), s.WideKeys
	return d.config
}

// Needs sets no Context: heads declare the length that they were trained on, and their makers run them past it.
func (d eagleDesign) Needs(dev device.Device, s Settings) Needs {
	c := d.under(s)
	return Needs{
		Footprint: c.Footprint(dev, s.Rows, s.Sequences), ObservedBytes: c.CacheShape(s.Cache).TokenBytes(),
		ReadsState: true, Vocabulary: c.Vocabulary,
	}
}

func (d eagleDesign) Load(
	ctx context.Context, dev device.Device, s Settings, weights model.Source, progress model.Progress,
) (Drafter, error) {
	c := d.under(s)
	m, err := model.LoadEagle(ctx, dev, c, weights, model.Options{MaxRows: s.Rows, Progress: progress}, s.Sequences)
	return &chain{device: dev, model: m, shape: c.CacheShape(s.Cache)}, err
}
