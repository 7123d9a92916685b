package modeltest

import (
	"cmp"
	"os"
	"testing"

	"hunch/internal/device"
	"hunch/kernels"
)

// DeviceName is HUNCH_TEST_DEVICE, or "cpu".
func DeviceName() string { return cmp.Or(os.Getenv("HUNCH_TEST_DEVICE"), "cpu") }

// OpenDevice opens the back end that DeviceName names, until the test ends. A device belongs to one goroutine, so a
// subtest opens its own.
func OpenDevice(t testing.TB) device.Device {
	t.Helper()
	dev, err := kernels.Open(kernels.Options{Device: DeviceName()})
	if err != nil {
		t.Fatalf("HUNCH_TEST_DEVICE is %q: %v", DeviceName(), err)
	}
	t.Cleanup(func() {
		if err := dev.Close(); err != nil {
			t.Errorf("closing the device: %v", err)
		}
	})
	return dev
}
