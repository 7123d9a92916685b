package kernels

import (
	"errors"
	"fmt"

	"hunch/internal/device"
	"hunch/kernels/cpu"
)

// openCUDA is set in builds with the cuda tag.
var openCUDA func(portable bool) (device.Device, error)

// Open takes a device by the names of --device. Portable asks a GPU for its sm_80 kernels.
func Open(name string, portable bool) (device.Device, error) {
	switch {
	case name != "auto" && name != "cuda" && name != "cpu":
		return nil, fmt.Errorf("--device %q is unknown: use auto, cuda or cpu", name)
	case name != "cpu" && openCUDA != nil:
		return openCUDA(portable)
	case name == "cuda":
		return nil, errors.New("--device cuda needs the CUDA build: run `make cuda` and start bin/cuda/hunch")
	case portable:
		return nil, errors.New("--portable-kernels is for a GPU: leave it out on the CPU")
	}
	return cpu.Open(cpu.Options{})
}
