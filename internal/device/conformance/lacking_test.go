package conformance

import (
	"cmp"
	"testing"

	"hunch/internal/device"
)

// silent says that it has no optional feature, and refuses none.
type silent struct{ device.Device }

func (d silent) Info() device.Info {
	info := d.Device.Info()
	info.Features = 0
	return info
}

// refusing has no optional feature.
type refusing struct {
	silent
	err error
}

func (d *refusing) require(needed device.Features)            { d.err = cmp.Or(d.err, d.Info().Check(needed)) }
func (d *refusing) Sync() error                               { return d.err }
func (d *refusing) Embed(op device.Embed)                     { d.require(op.Needs()) }
func (d *refusing) SetBatch(b device.Batch)                   { d.require(b.Cache.Needs()) }
func (d *refusing) ProjectQKV(op device.ProjectQKV)           { d.require(op.Needs()) }
func (d *refusing) Attend(op device.Attend)                   { d.require(op.Needs()) }
func (d *refusing) ProjectGated(op device.ProjectGated)       { d.require(op.Needs()) }
func (d *refusing) ProjectResidual(op device.ProjectResidual) { d.require(op.Needs()) }
func (d *refusing) Project(op device.Project)                 { d.require(op.Needs()) }
func (d *refusing) Route(op device.Route)                     { d.require(op.Needs()) }
func (d *refusing) MixExperts(op device.MixExperts)           { d.require(op.Needs()) }
func (d *refusing) Recur(op device.Recur)                     { d.require(op.Needs()) }
func (d *refusing) Attenuate(op device.Attenuate)             { d.require(op.Needs()) }
func (d *refusing) Temper(op device.Temper)                   { d.require(op.Needs()) }

func (d *refusing) NewStack(s device.StackShape) (device.Stack, error) {
	return nil, d.Info().Check(s.Needs())
}

func TestALackingFeatureMustBeRefused(t *testing.T) {
	for name, call := range map[string]string{
		"Route": "Route", "Experts": "NewStack", "Multipliers": "scaled Embed", "MixedLayers": "SetBatch",
		"WideHeads": "SetBatch", "Sinks": "Attend", "ValueNorms": "ProjectQKV", "Gates": "ProjectGated",
		"Sandwiches": "ProjectResidual", "CappedLogits": "Temper", "ExpertBiases": "Route", "MXFP4": "NewStack",
		"Recurrence": "SetBatch", "Attenuation": "Attenuate",
	} {
		t.Run(name, func(t *testing.T) {
			open := wrapped(func(d *direct) device.Device { return &refusing{silent: silent{d}} })
			familyNamed(name).run(t, open, true)
			wantFailure(t, name, call, func(d *direct) device.Device { return silent{d} })
		})
	}
}
