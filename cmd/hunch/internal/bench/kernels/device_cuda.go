//go:build cuda

package kernels

import (
	"hunch/internal/device"
	"hunch/kernels/cuda"
)

func init() {
	openCUDA = func(portable bool) (device.Device, error) { return cuda.Open(cuda.Options{Portable: portable}) }
}
