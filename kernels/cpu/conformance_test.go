//go:build !race

// Under the race detector the suite's float64 references take minutes. The tests of invariance run every operation on
// several threads instead.

package cpu

import (
	"testing"

	"hunch/internal/device"
	"hunch/internal/device/conformance"
)

func TestConformance(t *testing.T) {
	forEachKernels(t, func(t *testing.T, k *kernels) {
		conformance.Run(t, func() (device.Device, error) { return open(Options{}, k) })
	})
}
