package engine

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/model/modeltest"
)

// BenchmarkExpertsRead counts the experts that a layer of -waves.model reads in a step, with dummy weights and no
// drafts. Reading the routes slows every step, so it gives no time.
func BenchmarkExpertsRead(b *testing.B) {
	if exact {
		b.Skip("the full shapes need HUNCH_TEST_DEVICE=cuda")
	}
	counted := &modeltest.RouteCensus{}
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
			counted.Woken, counted.Rows = nil, 0
			for b.Loop() {
				requests := make([]Request, l.requests)
				for i := range requests {
					requests[i] = request(l)
				}
				generate(b, e, requests...)
			}
			layers, experts := float64(len(counted.Woken)), 0
			if layers == 0 {
				b.Skipf("%s has no experts: pass -waves.model", *waveModel)
			}
			for _, woken := range counted.Woken {
				experts += woken
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(counted.Rows)/layers, "rows/step")
			b.ReportMetric(float64(experts)/layers, "experts/layer")
		})
	}
}
