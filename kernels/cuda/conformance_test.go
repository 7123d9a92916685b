//go:build cuda

package cuda

import (
	"os"
	"testing"

	"gorgonia.org/cu"

	"hunch/internal/device"
	"hunch/internal/device/conformance"
)

// TestMain holds the context, which would otherwise be made anew, for half a second, by every test.
func TestMain(m *testing.M) {
	if startDriver() == nil {
		_, _ = cu.Device(0).RetainPrimaryCtx() // a failure shows in the first Open
	}
	os.Exit(m.Run())
}

func needGPU(t *testing.T) {
	t.Helper()
	if err := startDriver(); err != nil && os.Getenv("HUNCH_TEST_DEVICE") != "cuda" {
		t.Skipf("needs a GPU: %v", err)
	}
}

func TestConformance(t *testing.T) {
	needGPU(t)
	for _, card := range []struct {
		name    string
		options Options
	}{
		{"native", Options{}},
		{"114_multiprocessors", Options{Multiprocessors: 114}},
		{"sm_80", Options{Portable: true, Multiprocessors: 108, SharedBytes: 163 << 10}},
		{"sm_86", Options{Portable: true, Multiprocessors: 84, SharedBytes: 99 << 10}},
	} {
		t.Run(card.name, func(t *testing.T) {
			conformance.Run(t, func() (device.Device, error) { return Open(card.options) })
		})
	}
}
