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
func (d *refusing) Route(device.Route)                        { d.require(device.Experts) }
func (d *refusing) MixExperts(device.MixExperts)              { d.require(device.Experts) }
func (d *refusing) Temper(device.Temper)                      { d.require(device.Multipliers) }
func (d *refusing) ProjectResidual(op device.ProjectResidual) { d.require(op.Needs()) }

func (d *refusing) NewStack(device.StackShape) (device.Stack, error) {
	return nil, d.Info().Check(device.Experts)
}

func TestALackingFeatureMustBeRefused(t *testing.T) {
	for name, call := range map[string]string{"Route": "Route", "Experts": "NewStack", "Multipliers": "scaled Embed"} {
		t.Run(name, func(t *testing.T) {
			open := wrapped(func(d *direct) device.Device { return &refusing{silent: silent{d}} })
			familyNamed(name).run(t, open, true)
			wantFailure(t, name, call, func(d *direct) device.Device { return silent{d} })
		})
	}
}
