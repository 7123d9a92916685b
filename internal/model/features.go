package model

import (
	"fmt"

	"hunch/internal/device"
)

// features are the optional parts of a back end that the model needs.
func (c Config) features() device.Features {
	_, sandwiched := c.architecture().(gemma)
	_, attenuated := c.architecture().(qwen35)
	m, e := c.Multipliers, c.Experts
	return device.Experts.If(e.Count > 0) | device.ExpertBiases.If(e.Biased || e.Beside) | device.MXFP4.If(c.MXFP4) |
		device.Multipliers.If(m.Embedding.Factor() != 1 || m.Block.Factor() != 1 || c.tempers()) |
		c.CacheShape(device.F16).Needs() | device.Sinks.If(c.Sinks) | device.ValueNorms.If(c.ValueNorm) |
		c.Gate.Needs() | device.Sandwiches.If(sandwiched) | device.CappedLogits.If(c.LogitCap != 0) |
		device.Attenuation.If(attenuated)
}

// CheckDevice refuses a model that the device has no kernels for.
func (c Config) CheckDevice(info device.Info) error {
	if err := info.Check(c.features()); err != nil {
		return fmt.Errorf("model_type %q cannot run here: %w", c.Family, err)
	}
	return nil
}
