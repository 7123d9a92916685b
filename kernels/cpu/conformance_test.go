//go:build !race

// Under the race detector the suite's float64 references take minutes. The tests of invariance run every operation on
// several threads instead.

package cpu

import (
	"flag"
	"testing"

	"hunch/internal/device"
	"hunch/internal/device/conformance"
)

var full = flag.Bool("full", false, "run all cases of the conformance suite, not those of -short")

func TestConformance(t *testing.T) {
	forEachKernels(t, func(t *testing.T, k *kernels) {
		// The references cost far more than the kernels, so the whole suite takes minutes.
		run := conformance.RunShort
		if *full {
			run = conformance.Run
		}
		run(t, func() (device.Device, error) { return open(Options{}, k) })
	})
}

func TestConformanceToInvariance(t *testing.T) {
	forEachKernels(t, func(t *testing.T, k *kernels) {
		conformance.RunInvariance(t, func() (device.Device, error) { return open(Options{}, k) }, !*full)
	})
}
