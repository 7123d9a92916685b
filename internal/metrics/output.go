package metrics

import "sync"

// output tells the tokens that the engine drew from those that clients got.
type output struct {
	mu                 sync.Mutex
	withheld, reported uint64
}

// Withhold takes tokens that the engine has counted out of the series of output tokens, since no client will get them.
func (m *Metrics) Withhold(tokens int) {
	m.output.mu.Lock()
	defer m.output.mu.Unlock()
	m.output.withheld += uint64(tokens)
}

// delivered never falls, even after a scrape that came just before Withhold: Prometheus would take that for a restart.
func (o *output) delivered(drawn uint64) uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.reported = max(o.reported, drawn-min(o.withheld, drawn))
	return o.reported
}
