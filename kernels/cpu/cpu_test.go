package cpu

import (
	"testing"
)

// forEachKernels runs a test on each set of kernels that the processor can run.
func forEachKernels(t *testing.T, test func(t *testing.T, k *kernels)) {
	for _, k := range usableKernels() {
		t.Run(k.name, func(t *testing.T) { test(t, k) })
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		succeed(t, err)
		return value
	}
}

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openBackend returns a device that is closed when the test ends.
func openBackend(t testing.TB, k *kernels, threads int) *backend {
	d := must(open(Options{Threads: threads}, k))(t).(*backend)
	t.Cleanup(func() { succeed(t, d.Close()) })
	return d
}
