package engine

import (
	"time"

	"hunch/internal/device"
)

// stopwatch times stretches of a device's queue. A device that runs behind the host has its own, so that the host
// need not wait for it.
type stopwatch interface {
	// Mark notes when the device reaches this point of its queue.
	Mark()
	// Laps fills laps with the times from each mark to the next, and forgets the marks. It follows a Read or Sync.
	Laps(laps []time.Duration) error
}

func stopwatchFor(dev device.Device) stopwatch {
	if own, ok := dev.(stopwatch); ok {
		return own
	}
	return &hostStopwatch{device: dev}
}

// hostStopwatch waits at each mark, which costs nothing on a device that works on the caller's goroutine.
type hostStopwatch struct {
	device device.Device
	marks  []time.Time
}

func (h *hostStopwatch) Mark() {
	_ = h.device.Sync() // The device keeps its failure for the next Read.
	h.marks = append(h.marks, time.Now())
}

func (h *hostStopwatch) Laps(laps []time.Duration) error {
	for i := range laps {
		laps[i] = h.marks[i+1].Sub(h.marks[i])
	}
	h.marks = h.marks[:0]
	return nil
}
