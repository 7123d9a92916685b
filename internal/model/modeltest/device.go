package modeltest

import (
	"cmp"
	"os"
	"testing"

	"hunch/internal/device"
	"hunch/kernels/cpu"
)

// openers gains "cuda" in builds with that tag.
var openers = map[string]func() (device.Device, error){
	"cpu": func() (device.Device, error) { return cpu.Open(cpu.Options{}) },
}

// DeviceName is HUNCH_TEST_DEVICE, or "cpu".
func DeviceName() string { return cmp.Or(os.Getenv("HUNCH_TEST_DEVICE"), "cpu") }

// OpenDevice opens the back end that DeviceName names, until the test ends. A device belongs to one goroutine, so a
// subtest opens its own.
func OpenDevice(t testing.TB) device.Device {
	t.Helper()
	open, ok := openers[DeviceName()]
	if !ok {
		t.Fatalf("HUNCH_TEST_DEVICE is %q: use cpu, or cuda in a test built with -tags cuda", DeviceName())
	}
	dev, err := open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := dev.Close(); err != nil {
			t.Errorf("closing the device: %v", err)
		}
	})
	return dev
}
