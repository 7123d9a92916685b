package cpu

import (
	"fmt"
	"time"
)

// Mark reads the host's clock, because all earlier work has run by now.
func (d *backend) Mark() {
	if d.enter("Mark") {
		d.marks = append(d.marks, time.Now())
	}
}

func (d *backend) Laps(laps []time.Duration) error {
	marks := d.marks
	if d.marks = marks[:0]; len(laps) >= len(marks) {
		d.accept("Laps", fmt.Errorf("%d marks do not make %d laps", len(marks), len(laps)))
		return d.err
	}
	for i := range laps {
		laps[i] = marks[i+1].Sub(marks[i])
	}
	return d.err
}
