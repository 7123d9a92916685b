//go:build cuda

package modeltest

import (
	"hunch/internal/device"
	"hunch/kernels/cuda"
)

func init() {
	openers["cuda"] = func() (device.Device, error) { return cuda.Open(cuda.Options{}) }
}
