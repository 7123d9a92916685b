package conformance

import (
	"flag"

	"hunch/internal/device"
	"hunch/kernels/cpu"
)

var full = flag.Bool("full", false, "test the suite itself on all its cases, not those of -short")

// direct is the CPU back end with graphs that are lists of closures, so that a wrapper can read and write buffers
// around an operation that is being recorded.
type direct struct {
	device.Device
	recording *closures
}

type closures struct {
	rows  int
	calls []func()
}

func (c *closures) Rows() int { return c.rows }

func wrapped(wrap func(*direct) device.Device) func() (device.Device, error) {
	return func() (device.Device, error) {
		dev, err := cpu.Open(cpu.Options{})
		if err != nil {
			return nil, err
		}
		return wrap(&direct{Device: dev}), nil
	}
}

// later runs an operation on that many rows now, or at each replay of the graph that is being recorded.
func (d *direct) later(rows int, call func()) {
	if d.recording == nil {
		call()
		return
	}
	d.recording.rows, d.recording.calls = rows, append(d.recording.calls, call)
}

func (d *direct) Record(body func()) (device.Graph, error) {
	graph := &closures{}
	d.recording = graph
	body()
	d.recording = nil
	return graph, d.Sync()
}

func (d *direct) Replay(g device.Graph) {
	for _, call := range g.(*closures).calls {
		call()
	}
}

func (d *direct) alloc(bytes int64) device.Buffer {
	b, _ := d.Alloc(bytes) // a missing buffer fails the operation that takes it
	return b
}

func (d *direct) read(b device.Buffer, bytes int) []byte {
	data := make([]byte, bytes)
	_ = d.Read(data, b, 0) // the device keeps the failure for the suite's next Read
	return data
}
