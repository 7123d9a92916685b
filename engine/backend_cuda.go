//go:build cuda

package engine

import (
	"hunch/internal/device"
	"hunch/kernels/cuda"
)

func init() {
	openCUDA = func() (device.Device, error) { return cuda.Open(cuda.Options{}) }
}
