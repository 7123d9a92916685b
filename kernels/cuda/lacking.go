//go:build cuda

package cuda

import "hunch/internal/device"

// Info.Features leaves out what has no kernels, so start-up refuses the models that would come here.

// require fails the device unless it has the features.
func (d *gpu) require(needed device.Features) {
	if needed != 0 {
		d.fail(d.Info().Check(needed))
	}
}
