//go:build cuda

package cuda

import (
	"os"
	"strings"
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

func needGPU(t testing.TB) {
	t.Helper()
	if err := startDriver(); err != nil && os.Getenv("HUNCH_TEST_DEVICE") != "cuda" {
		t.Skipf("needs a GPU: %v", err)
	}
}

// eachCard runs a test as the GPU itself and as lesser ones.
func eachCard(t *testing.T, invariant bool, test func(t *testing.T, open func() (device.Device, error))) {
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
		card.options.Invariant = invariant
		t.Run(card.name, func(t *testing.T) { test(t, func() (device.Device, error) { return Open(card.options) }) })
	}
}

func TestConformance(t *testing.T)          { eachCard(t, false, conformance.Run) }
func TestInvariantConformance(t *testing.T) { eachCard(t, true, conformance.Run) }

func TestInvariance(t *testing.T) {
	eachCard(t, true, func(t *testing.T, open func() (device.Device, error)) {
		conformance.RunInvariance(t, open, testing.Short())
	})
}

// A family that passes here would prove nothing of the invariant kernels. Only Hopper divides a row of logits.
func TestTheFastestKernelsAreNotInvariant(t *testing.T) {
	needGPU(t)
	for family, failure := range conformance.Variance(func() (device.Device, error) { return Open(Options{}) }, false) {
		if t.Logf("%s: %s", family, failure); family != "Logits" && !strings.Contains(failure, "other bits") {
			t.Errorf("%s found no bits that depend on the batch", family)
		}
	}
}
