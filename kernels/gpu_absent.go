//go:build !cuda

package kernels

import (
	"errors"

	"hunch/internal/device"
)

const builtWithCUDA = false

var errNoCUDA = errors.New("--device cuda needs the CUDA build: run `make cuda` and start bin/cuda/hunch")

func openGPU(Options) (device.Device, error) { return nil, errNoCUDA }
func countGPUs() (int, error)                { return 0, errNoCUDA }
