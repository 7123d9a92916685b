//go:build cuda

package cuda

import (
	"fmt"
	"time"

	"gorgonia.org/cu"
)

// stopwatch times stretches of the stream without making the host wait between them.
type stopwatch struct {
	events []cu.Event
	marks  int
}

// Mark enqueues a reading of the GPU's clock.
func (d *gpu) Mark() {
	if !d.direct("Mark") {
		return
	}
	w := &d.stopwatch
	d.enqueue("marking the time", func() error {
		if w.marks == len(w.events) {
			event, err := cu.MakeEvent(cu.DefaultEvent)
			if err != nil {
				return err
			}
			w.events = append(w.events, event)
		}
		w.marks++
		return w.events[w.marks-1].Record(d.stream)
	})
}

// Laps fills laps with the times between the marks, which have all run, and forgets them.
func (d *gpu) Laps(laps []time.Duration) error {
	w := &d.stopwatch
	if len(laps) >= w.marks {
		d.fail(fmt.Errorf("%d marks do not make %d laps", w.marks, len(laps)))
	}
	w.marks = 0
	for i := range laps {
		d.enqueue("reading the time", func() error {
			milliseconds, err := w.events[i].Elapsed(w.events[i+1])
			laps[i] = time.Duration(milliseconds * float64(time.Millisecond))
			return err
		})
	}
	return d.err
}
