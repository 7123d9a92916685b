package kernels

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"hunch/cmd/hunch/internal/bench/result"
	"hunch/internal/device"
	"hunch/internal/hub"
	"hunch/internal/model"
	"hunch/kernels"
)

// Benchmark is `hunch bench kernels`.
type Benchmark struct {
	Options
	// Model is a checkpoint's folder or name. Only its configuration is read.
	Model string
	// Device is a value of --device. Portable asks a GPU for its sm_80 kernels, and Invariant for those of
	// --deterministic.
	Device              string
	Portable, Invariant bool
	// JSON, if set, is the path at which the [Report] is saved.
	JSON string
}

// Run prints each timing as soon as it has it.
func (b Benchmark) Run(ctx context.Context, out, progress io.Writer) (err error) {
	dir, err := hub.Resolve(ctx, b.Model, hub.Options{SkipWeights: true, Progress: progress})
	if err != nil {
		return err
	}
	config, err := model.ReadConfig(dir)
	if err != nil {
		return err
	}
	if config.Experts.Count > 0 {
		return fmt.Errorf("%s is a mixture of experts, and this times the kernels of dense layers: name a dense "+
			"model, or use hunch bench offline", b.Model)
	}
	if config.Mixed() || len(config.Recurrent.Layers) > 0 || config.Gate != (device.Gate{}) {
		return fmt.Errorf("%s has sliding or recurrent layers or another gate, and this times layers like Llama's: "+
			"name such a model, or use hunch bench offline", b.Model)
	}
	dev, err := kernels.Open(kernels.Options{Device: b.Device, Portable: b.Portable, Invariant: b.Invariant})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dev.Close()) }()
	if err := cmp.Or(config.CheckFP8Inputs(), model.CheckFP8Device(dev.Info())); b.FP8Inputs && err != nil {
		return err
	}
	if b.Peak == (Peak{}) {
		b.Peak = KnownPeak(dev.Info().Name)
	}

	report := Report{
		Format: Format, Model: b.Model, Device: dev.Info().Name,
		PortableKernels: b.Portable, Deterministic: b.Invariant,
		CacheType: b.CacheType.String(), ActivationType: dev.Info().Activation.String(), Peak: b.Peak,
	}
	if config.On(dev.Info(), b.FP8Inputs).FP8Inputs {
		report.ActivationType = device.FP8.String()
	}
	report.PrintHeading(out)
	err = Time(ctx, dev, config, b.Options, func(r Result) {
		r.Print(out)
		report.Results = append(report.Results, r)
	})
	if err != nil || b.JSON == "" {
		return err
	}
	text, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	return result.WriteFile(b.JSON, append(text, '\n'))
}
