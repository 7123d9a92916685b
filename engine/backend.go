package engine

import (
	"fmt"

	"hunch/internal/device"
	"hunch/kernels/cpu"
)

// openCUDA is set in builds with the cuda tag.
var openCUDA func() (device.Device, error)

// openDevice picks the back end. A CUDA build never falls back to the CPU by itself: a server that is silently a
// hundred times slower is worse than one that says why it cannot start.
func openDevice(name string) (device.Device, error) {
	automatic := name == "" || name == "auto"
	switch {
	case name == "cpu", automatic && openCUDA == nil:
		return cpu.Open(cpu.Options{})
	case name != "cuda" && !automatic:
		return nil, fmt.Errorf("--device %q is unknown: use auto, cuda or cpu", name)
	case openCUDA == nil:
		return nil, fmt.Errorf("--device %s needs the CUDA build: run `make cuda` and start bin/cuda/hunch", name)
	}
	gpu, err := openCUDA()
	if err != nil {
		return nil, fmt.Errorf("%w; to serve without a GPU, pass --device cpu", err)
	}
	return gpu, nil
}
