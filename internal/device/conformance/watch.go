package conformance

import (
	"fmt"
	"runtime"

	"hunch/internal/device"
)

// firstFailure runs a family until it fails, for tests that the suite can.
func (f family) firstFailure(open func() (device.Device, error), short bool) string {
	var w watcher
	done := make(chan struct{})
	go func() {
		defer close(done)
		f.run(&w, open, short)
	}()
	<-done
	return w.message
}

type watcher struct{ message string }

func (w *watcher) Errorf(format string, args ...any) {
	if w.message == "" {
		w.message = fmt.Sprintf(format, args...)
		runtime.Goexit()
	}
}

func (w *watcher) Fatalf(format string, args ...any) { w.Errorf("the device failed: "+format, args...) }
func (w *watcher) Logf(string, ...any)               {}
