// Package conformance holds every back end to the contract of package device.
//
// References are plain float64. Each expected element carries a bound that follows from the arithmetic that the
// contract allows, never from what a back end was seen to produce.
package conformance

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"hunch/internal/device"
)

// Run tests the back end that open returns, in one subtest for each family of operations. Every subtest opens a device
// of its own. With -short the cases are fewer and smaller, and still reach every operation.
func Run(t *testing.T, open func() (device.Device, error)) { run(t, open, testing.Short()) }

// RunShort is Run with the cases of -short.
func RunShort(t *testing.T, open func() (device.Device, error)) { run(t, open, true) }

func run(t *testing.T, open func() (device.Device, error), short bool) {
	for _, f := range families {
		t.Run(f.name, func(t *testing.T) { f.run(t, open, short) })
	}
}

type family struct {
	name  string
	cases func(*suite)
}

var families = []family{
	{"Memory", testMemory},
	{"Embed", testEmbed},
	{"Dense", testDense},
	{"Int4", testInt4},
	{"Biased", testBiased},
	{"Reordered", testReordered},
	{"FP8Weights", testFP8Weights},
	{"FP8Inputs", testFP8Inputs},
	{"Head", testHead},
	{"States", testStates},
	{"Streams", testStreams},
	{"QKV", testQKV},
	{"Attend", testAttend},
	{"Prefill", testPrefill},
	{"Cache", testCache},
	{"HeadSizes", testHeadSizes},
	{"Window", testWindow},
	{"Graph", testGraph},
	{"Route", testRoute},
	{"Experts", testExperts},
	{"Multipliers", testMultipliers},
	{"MixedLayers", testMixedLayers},
	{"WideHeads", testWideHeads},
	{"Sinks", testSinks},
	{"ValueNorms", testValueNorms},
	{"Gates", testGates},
	{"Sandwiches", testSandwiches},
	{"CappedLogits", testCappedLogits},
	{"ExpertBiases", testExpertBiases},
	{"MXFP4", testMXFP4},
	{"Recurrence", testRecurrence},
	{"Attenuation", testAttenuation},
	{"Adjust", testAdjust},
	{"Mask", testMask},
	{"Sample", testSample},
	{"Rank", testRank},
	{"Distribution", testDistribution},
	{"Blocks", testBlocks},
	{"Misuse", testMisuse},
}

// limits cover every case.
var limits = device.Limits{
	Rows: 1152, Blocks: 8192, LogitRows: 256, Width: 36864, Vocabulary: 128256, QueryWidth: 2048,
	ReorderedWidth: 4096, FP8Width: 18432, Experts: 128, ActiveExperts: 8, ExpertWidth: 256, WideHead: 512,
	RecurrentWidth: 2048,
}

// reporter is the part of testing.T that the suite uses, so that a test can watch the suite fail.
type reporter interface {
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
}

// suite is one family's run. Only the goroutine that made it touches the device.
type suite struct {
	reporter
	open       func() (device.Device, error)
	dev        device.Device
	activation device.DType
	short      bool
	random     *rand.Rand

	failures int
	compared int
	worst    float64 // the largest share of its bound that a passing element used
}

func (f family) run(r reporter, open func() (device.Device, error), short bool) {
	s := &suite{reporter: r, open: open, short: short, random: rand.New(rand.NewPCG(1, 2))}
	defer s.close()
	s.reopen()
	f.cases(s)
	if s.failures > detailedFailures+namedFailures {
		s.Errorf("%d failures in all", s.failures)
	}
	if s.compared > 0 {
		s.Logf("%d elements compared; the largest passing error is %.2f of its bound", s.compared, s.worst)
	}
}

// reopen replaces the device, which is the only way past a kept failure.
func (s *suite) reopen() { s.reopenWith(limits) }

func (s *suite) reopenWith(l device.Limits) {
	s.close()
	dev, err := s.open()
	s.must("opening the device", err)
	s.dev, s.activation = dev, dev.Info().Activation
	if s.activation != device.F32 && s.activation != device.F16 {
		s.Fatalf("activations are %v, not f32 or f16", s.activation)
	}
	s.must("Reserve", dev.Reserve(l))
}

func (s *suite) close() {
	if s.dev == nil {
		return
	}
	if err := s.dev.Close(); err != nil {
		s.Errorf("Close: %v", err)
	}
	s.dev = nil
}

// must ends the family: a device drops all work after its first failure.
func (s *suite) must(what string, err error) {
	if err != nil {
		s.Fatalf("%s: %v", what, err)
	}
}

// pick chooses between the full and the -short form of a setting.
func pick[T any](s *suite, full, short T) T {
	if s.short {
		return short
	}
	return full
}

// probe is an operation with its buffers and its reference. The steps are apart so that enqueue can be recorded.
type probe interface {
	// load writes fresh inputs for the batch and poisons the outputs.
	load(b device.Batch)
	// enqueue uses only the batch's Rows and Cache.
	enqueue(b device.Batch)
	verify(name string, b device.Batch)
}

func (s *suite) try(name string, p probe, b device.Batch) {
	p.load(b)
	s.dev.SetBatch(b)
	p.enqueue(b)
	p.verify(name, b)
}

// parallel calls body for 0 to n-1 on all cores. It is for references only: body must not touch the device.
func parallel(n int, body func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				body(i)
			}
		})
	}
	workers.Wait()
}
