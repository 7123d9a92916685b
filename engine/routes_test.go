package engine

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model"
)

// routeCensus runs every call directly, so that it can read each layer's routes.
type routeCensus struct {
	device.Device
	layers, rows, experts int // summed over the calls of Route
}

func (d *routeCensus) Info() device.Info {
	info := d.Device.Info()
	info.GraphRows = 0 // and so no row is padding
	return info
}

func (d *routeCensus) Route(op device.Route) {
	d.Device.Route(op)
	routes, woken := make([]device.Choice, op.Rows*op.Active), map[int32]bool{}
	_ = d.Read(device.Bytes(routes), op.Routes, 0) // the device keeps a failure for the step
	for _, choice := range routes {
		woken[choice.Expert] = true
	}
	d.layers, d.rows, d.experts = d.layers+1, d.rows+op.Rows, d.experts+len(woken)
}

// BenchmarkExpertsRead counts the experts that a layer of -waves.model reads in a step, with dummy weights and no
// drafts. Reading the routes slows every step, so it gives no time.
func BenchmarkExpertsRead(b *testing.B) {
	if exact {
		b.Skip("the full shapes need HUNCH_TEST_DEVICE=cuda")
	}
	counted := &routeCensus{}
	e := mustOpen(b, Options{
		Model: *waveModel, LoadFormat: "dummy", SkipTokenizerInit: true,
		KVCacheDType: "fp8", MaxModelLen: 32768, MaxNumSeqs: 256, GPUMemoryUtilization: 0.9,
	}, func(dev device.Device) device.Device { counted.Device = dev; return counted })
	vocabulary, random := must(model.ReadConfig(*waveModel))(b).Vocabulary, rand.New(rand.NewPCG(1, 2))
	// Dummy routes follow a row's own token, so prompts need the whole vocabulary, as those of hunch bench have.
	request := func(l load) Request {
		prompt := make([]int32, l.in)
		for i := range prompt {
			prompt[i] = int32(random.IntN(vocabulary))
		}
		return greedy(prompt, l.out)
	}
	for _, l := range []load{{in: 128, out: 512, requests: 32}, {in: 1024, out: 128, requests: 100}} {
		b.Run(fmt.Sprintf("in%d-out%d-x%d", l.in, l.out, l.requests), func(b *testing.B) {
			counted.layers, counted.rows, counted.experts = 0, 0, 0
			for b.Loop() {
				requests := make([]Request, l.requests)
				for i := range requests {
					requests[i] = request(l)
				}
				generate(b, e, requests...)
			}
			if counted.layers == 0 {
				b.Skipf("%s has no experts: pass -waves.model", *waveModel)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(counted.rows)/float64(counted.layers), "rows/step")
			b.ReportMetric(float64(counted.experts)/float64(counted.layers), "experts/layer")
		})
	}
}
