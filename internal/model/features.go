package model

import (
	"fmt"

	"hunch/internal/device"
)

// features are the optional parts of a back end that the model needs.
func (c Config) features() device.Features {
	m := c.Multipliers
	return device.Experts.If(c.Experts.Count > 0) |
		device.Multipliers.If(m.Embedding.Factor() != 1 || m.Block.Factor() != 1 || m.Logits.Factor() != 1)
}

// CheckDevice refuses a model that the device has no kernels for.
func (c Config) CheckDevice(info device.Info) error {
	if err := info.Check(c.features()); err != nil {
		return fmt.Errorf("model_type %q cannot run here: %w", c.Family, err)
	}
	return nil
}
