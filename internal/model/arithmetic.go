package model

import (
	"errors"
	"fmt"

	"hunch/internal/device"
)

// On returns c with the arithmetic that it gets on a device. Quantised matrices have FP8 inputs if those are asked for,
// or if the weights are meant for them and they are faster.
func (c Config) On(info device.Info, askedForFP8 bool) Config {
	meant := c.FP8 != nil && c.FP8.Activations || c.Quantize.FP8
	c.FP8Inputs = c.Quantised() && info.FP8Rows > 0 && (askedForFP8 || meant && info.FP8Pays)
	return c
}

// CheckFP8Inputs refuses a model in which asking for them would change nothing.
func (c Config) CheckFP8Inputs() error {
	if c.MXFP4 {
		return errors.New("--activation-dtype fp8 is not supported with MXFP4 weights: leave it out")
	}
	if !c.Quantised() {
		return errors.New("--activation-dtype fp8 needs 4-bit or FP8 weights, and these are not quantised: use " +
			"such a checkpoint, serve this one with --quantization fp8, or leave the flag out")
	}
	return nil
}

// CheckFP8Device is the same for a device.
func CheckFP8Device(info device.Info) error {
	if info.FP8Rows == 0 {
		return fmt.Errorf("--activation-dtype fp8 needs a Hopper GPU, such as an H100, and %s has no such "+
			"arithmetic in Hunch: leave it out", info.Name)
	}
	return nil
}
