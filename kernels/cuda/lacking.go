//go:build cuda

package cuda

import "hunch/internal/device"

// lacks fails the device unless it has the features. Start-up refuses the models that would come to that.
func (d *gpu) lacks(needed device.Features) bool {
	return needed&^features != 0 && d.fail(d.Info().Check(needed))
}
