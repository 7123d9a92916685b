package engine

import (
	"cmp"
	"errors"
	"fmt"

	"hunch/internal/device"
	"hunch/internal/model"
)

func (o Options) fp8Inputs() bool { return o.ActivationDType == "fp8" }

func (o Options) checkPrecision() error {
	switch {
	case o.Quantization != "" && o.Quantization != "fp8":
		return fmt.Errorf("--quantization %q is not supported: use fp8, or leave it out", o.Quantization)
	case cmp.Or(o.ActivationDType, "auto") != "auto" && !o.fp8Inputs():
		return fmt.Errorf("--activation-dtype %q is not supported: use auto or fp8", o.ActivationDType)
	}
	return nil
}

// quantised applies --quantization to the target, and refuses FP8 activations unless its weights then suit them.
func (o Options) quantised(c model.Config) (model.Config, error) {
	if o.Quantization == "fp8" && c.MXFP4 {
		return c, errors.New("its experts are MXFP4, and --quantization fp8 is for 16 bits: leave it out")
	}
	if o.Quantization == "fp8" && c.Int4 != nil {
		return c, errors.New("its weights have 4 bits, and --quantization fp8 is for 16: leave it out, or for FP8 " +
			"arithmetic give --activation-dtype fp8")
	}
	if o.Quantization == "fp8" && c.FP8 == nil {
		c.Quantize = model.Quantize{Layers: true, FP8: true}
	}
	if o.fp8Inputs() {
		return c, c.CheckFP8Inputs()
	}
	return c, nil
}

// arithmetic applies --activation-dtype to the target.
func (o Options) arithmetic(c model.Config, info device.Info) (model.Config, error) {
	if o.fp8Inputs() {
		if err := model.CheckFP8Device(info); err != nil {
			return c, err
		}
	}
	return c.On(info, o.fp8Inputs()), nil
}

func (o Options) suggestFP8(target model.Config, info device.Info) {
	if info.FP8Pays && target.Quantised() && !target.FP8Inputs {
		o.Logger.Info().Msg("--activation-dtype fp8 would speed up prompts and full batches on this GPU; it changes " +
			"the output a little, and hunch eval --against measures how much")
	}
}
