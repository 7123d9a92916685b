package load

import (
	"encoding/json"
	"time"
)

// event is one of Chrome's trace format, which Perfetto reads. Times are microseconds.
type event struct {
	Name     string         `json:"name"`
	Kind     string         `json:"ph"`
	Start    float64        `json:"ts"`
	Duration float64        `json:"dur,omitempty"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Details  map[string]int `json:"args,omitempty"`
}

// Trace returns the steps of the latest Measure. The host's time, before and after the device's, is drawn after.
func (e *Engine) Trace() ([]byte, error) {
	const slice, counter = "X", "C"
	e.mu.Lock()
	defer e.mu.Unlock()
	events := []event{}
	add := func(name, kind string, start, duration time.Duration, details map[string]int) {
		events = append(events, event{name, kind, float64(start) / 1e3, float64(duration) / 1e3, 1, 1, details})
	}
	for _, s := range e.steps {
		at := s.Start.Sub(e.steps[0].Start)
		add("step", slice, at, s.Propose+s.Score+s.Verify+s.Host, map[string]int{
			"requests": s.Requests, "rows": s.Rows, "drafted": s.Drafted, "accepted": s.Accepted, "emitted": s.Emitted,
		})
		add("batch", counter, at, 0, map[string]int{"requests": s.Requests, "drafted": s.Drafted})
		for i, took := range []time.Duration{s.Propose, s.Score, s.Verify, s.Host} {
			if took > 0 {
				add([]string{"propose", "score", "verify", "host"}[i], slice, at, took, nil)
			}
			at += took
		}
	}
	return json.Marshal(map[string]any{"traceEvents": events})
}
