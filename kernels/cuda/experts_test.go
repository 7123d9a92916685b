//go:build cuda

package cuda

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/x448/float16"

	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/kernels/cpu"
)

// mixtureShape describes a layer of experts. Its format's In and Out are unset.
type mixtureShape struct {
	format                         device.MatrixShape
	hidden, width, experts, active int
}

var (
	bf16Format = device.MatrixShape{Type: device.BF16}
	int4Format = device.MatrixShape{Type: device.F16, Group: 128}
	fp8Format  = device.MatrixShape{Type: device.FP8, Group: 128}
	fp4Format  = device.MatrixShape{Type: device.FP4, Group: device.FP4Group}
)

func withFP8Inputs(s device.MatrixShape) device.MatrixShape {
	s.FP8Inputs = true
	return s
}

// mixtureRig has the same random rows and weights on every device.
type mixtureRig struct {
	testing.TB
	mixtureShape
	dev     device.Device
	weights *model.Random
	random  *rand.Rand
	cache   device.Cache
	op      device.MixExperts // without Rows and stacks
}

func (r *mixtureRig) must(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r *mixtureRig) buffer(data []byte) device.Buffer {
	b, err := r.dev.Alloc(int64(len(data)))
	r.must(err)
	r.dev.Write(b, 0, data)
	return b
}

func newMixtureRig(t testing.TB, open func() (device.Device, error), s mixtureShape, rows int) *mixtureRig {
	dev, err := open()
	r := &mixtureRig{TB: t, mixtureShape: s, dev: dev, weights: model.NewRandom(1), random: rand.New(rand.NewPCG(2, 3))}
	r.must(err)
	widest := max(s.hidden, s.width)
	r.must(dev.Reserve(device.Limits{
		Rows: rows, Blocks: rows, Width: 2 * widest, QueryWidth: 64, ReorderedWidth: widest, FP8Width: widest,
		Experts: s.experts, ActiveExperts: s.active, ExpertWidth: widest,
	}))
	shape := device.CacheShape{Layers: 1, QueryHeads: 1, KVHeads: 1, HeadSize: 64, Keys: device.F16, Values: device.F16}
	r.cache = device.Cache{
		CacheShape: shape, BlockTokens: device.TileTokens, BlockBytes: device.TileTokens * shape.TokenBytes(),
	}
	r.cache.Arena = r.buffer(make([]byte, r.cache.BlockBytes))

	halves, singles := make([]uint16, rows*s.hidden), make([]float32, rows*s.hidden)
	for i := range halves {
		value := float16.Fromfloat32(float32(r.random.NormFloat64()))
		halves[i], singles[i] = value.Bits(), value.Float32()
	}
	in := device.Bytes(singles)
	if dev.Info().Activation == device.F16 {
		in = device.Bytes(halves)
	}
	r.op = device.MixExperts{
		In: r.buffer(in), Routes: r.buffer(device.Bytes(s.skewedRoutes(r.random, rows))), Active: s.active,
		Norm:     device.Norm{Weight: r.buffer(device.Bytes(singles[:s.hidden])), Epsilon: 1e-6},
		Residual: r.buffer(device.Bytes(singles)), Out: r.buffer(in),
	}
	return r
}

// skewedRoutes favours the first experts, so that one batch has groups of every size.
func (s mixtureShape) skewedRoutes(random *rand.Rand, rows int) (routes []device.Choice) {
	for range rows {
		var chosen []int32
		for len(chosen) < s.active {
			if expert := int32(random.IntN(1 + random.IntN(s.experts))); !slices.Contains(chosen, expert) {
				chosen = append(chosen, expert)
				routes = append(routes, device.Choice{Expert: expert, Weight: 0.1 + random.Float32()})
			}
		}
	}
	return routes
}

func (r *mixtureRig) newStack(in, out, parts int) device.Stack {
	part := r.format
	part.In, part.Out = in, out
	whole := part
	whole.Out *= parts
	stack, err := r.dev.NewStack(device.StackShape{MatrixShape: whole, Count: r.experts, Gated: parts == 2})
	r.must(err)
	for expert := range r.experts {
		matrices := make([]device.HostMatrix, parts)
		for i := range matrices {
			if matrices[i] = r.weights.Matrix(part); part.Type == device.FP4 {
				matrices[i].Scales = r.spreadScales(matrices[i].Scales, parts == 1)
			}
		}
		r.must(r.dev.SetExpert(stack, expert, matrices...))
	}
	return stack
}

// spreadScales varies the scales of dummy MXFP4 weights, which are all alike. With outliers a few are so large that
// their products with a weight nearly fill fp16.
func (r *mixtureRig) spreadScales(scales []byte, outliers bool) []byte {
	const outlier = 127 + 13
	scales = slices.Clone(scales)
	for i := range scales {
		draw := r.random.Uint32()
		if scales[i] -= byte(draw % 4); outliers && draw/4%64 == 0 {
			scales[i] = outlier - byte(draw/256%16)
		}
	}
	return scales
}

func (r *mixtureRig) newLayer() device.MixExperts {
	op := r.op
	op.Up, op.Down = r.newStack(r.hidden, r.width, 2), r.newStack(r.width, r.hidden, 1)
	return op
}

func (r *mixtureRig) setBatch(rows int) {
	r.dev.SetBatch(device.Batch{
		Rows: rows, Cache: r.cache,
		Sequences: []device.Sequence{{Count: rows, Blocks: make([]int32, r.cache.BlocksFor(rows))}},
	})
}

// mix returns what the layer adds to the first rows.
func (r *mixtureRig) mix(op device.MixExperts, rows int) []float32 {
	sums := make([]float32, rows*r.hidden)
	r.setBatch(rows)
	r.dev.Write(op.Residual, 0, device.Bytes(sums))
	op.Rows = rows
	r.dev.MixExperts(op)
	r.must(r.dev.Read(device.Bytes(sums), op.Residual, 0))
	return sums
}

// worstRow returns the largest relative error of any row, or NaN.
func worstRow(got, want []float32, width int) (worst float64) {
	for first := 0; first < len(got); first += width {
		var miss, size float64
		for i := first; i < first+width; i++ {
			miss, size = miss+math.Pow(float64(got[i]-want[i]), 2), size+math.Pow(float64(want[i]), 2)
		}
		worst = max(worst, math.Sqrt(miss/size))
	}
	return worst
}

// The conformance suite's experts are too small to go round a ring, or to give a block a second task.
func TestLargeExpertsMatchTheCPUWithTheSameBitsInAnyBatch(t *testing.T) {
	needGPU(t)
	const rows = 700
	fine := device.MatrixShape{Type: device.F16, Group: 32}
	reordered := device.MatrixShape{Type: device.F16, Group: 64, Reordered: true}
	for name, s := range map[string]mixtureShape{
		"bf16":                 {bf16Format, 1184, 608, 24, 10},
		"int4":                 {int4Format, 1280, 1152, 20, 3},
		"int4 fine":            {fine, 1184, 1120, 20, 3},
		"fp8":                  {fp8Format, 1280, 1152, 20, 3},
		"fp4":                  {fp4Format, 1184, 1120, 20, 3},
		"int4, FP8 inputs":     {withFP8Inputs(int4Format), 1280, 1152, 20, 3},
		"reordered FP8 inputs": {withFP8Inputs(reordered), 1216, 1088, 20, 3},
		"fp8, FP8 inputs":      {withFP8Inputs(fp8Format), 1280, 1152, 20, 3},
	} {
		t.Run(name, func(t *testing.T) {
			// The scales and weights of three matrices and the gated product make seven independent roundings to fp16.
			// In FP8 arithmetic a few activations fall to the next e4m3 value; a rounding left out would cost 2.6%.
			bound := math.Sqrt(7) * 0x1p-11
			if s.format.FP8Inputs {
				bound = 0.025
			}
			host := newMixtureRig(t, func() (device.Device, error) { return cpu.Open(cpu.Options{}) }, s, rows)
			defer host.dev.Close()
			want := host.mix(host.newLayer(), rows)
			eachCard(t, false, func(t *testing.T, open func() (device.Device, error)) {
				r := newMixtureRig(t, open, s, rows)
				defer r.dev.Close()
				fewest := 1
				if s.format.FP8Inputs {
					if fewest = r.dev.Info().FP8Rows; fewest == 0 {
						t.Skip("the card has no FP8 arithmetic")
					}
				}
				layer := r.newLayer()
				all := r.mix(layer, rows)
				worst := worstRow(all, want, s.hidden)
				if t.Logf("the worst row is off by %.2g", worst); !(worst <= bound) {
					t.Errorf("that is over %.2g", bound)
				}
				for _, few := range []int{1, 2, 7, 16, 24, 40, 100, 250} {
					if few >= fewest && !slices.Equal(r.mix(layer, few), all[:few*s.hidden]) {
						t.Errorf("%d rows get other bits than among %d", few, rows)
					}
				}
			})
		})
	}
}

// BenchmarkExperts times Route and MixExperts of Qwen3-30B-A3B's shape, and in FP4 of gpt-oss-120b's. Run it with
// -benchtime 1x -v.
func BenchmarkExperts(b *testing.B) {
	needGPU(b)
	qwen := func(format device.MatrixShape) mixtureShape { return mixtureShape{format, 2048, 768, 128, 8} }
	for _, c := range []struct {
		name  string
		shape mixtureShape
	}{
		{"bf16", qwen(bf16Format)}, {"int4", qwen(int4Format)}, {"fp8", qwen(fp8Format)},
		{"fp8_arithmetic", qwen(withFP8Inputs(fp8Format))}, {"fp4", mixtureShape{fp4Format, 2880, 2880, 128, 4}},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newMixtureRig(b, func() (device.Device, error) { return Open(Options{}) }, c.shape, 8192)
			defer r.dev.Close()
			layers := r.newRoutedLayers()
			for _, rows := range []int{1, 2, 4, 8, 32, 128, 512, 2048, 8192} {
				b.Log(r.timeLayers(layers, rows))
			}
		})
	}
}

type routedLayer struct {
	route device.Route
	mix   device.MixExperts
}

// newRoutedLayers shares two layers' experts among many routers. What a router wakes leaves L2 before its next turn.
func (r *mixtureRig) newRoutedLayers() []routedLayer {
	experts, layers := []device.MixExperts{r.newLayer(), r.newLayer()}, make([]routedLayer, 16)
	for i := range layers {
		shape := device.MatrixShape{In: r.hidden, Out: r.experts, Type: device.BF16}
		router, err := r.dev.NewMatrix(r.weights.Matrix(shape))
		r.must(err)
		route := device.Route{In: r.op.In, Weight: router, Active: r.active, Normalised: true, Routes: r.op.Routes}
		layers[i] = routedLayer{route, experts[i%len(experts)]}
	}
	return layers
}

func (r *mixtureRig) timeLayers(layers []routedLayer, rows int) string {
	r.setBatch(rows)
	woken, routes := 0, make([]device.Choice, rows*r.active)
	for i := range layers {
		layers[i].route.Rows, layers[i].mix.Rows = rows, rows
		r.dev.Route(layers[i].route)
		r.must(r.dev.Read(device.Bytes(routes), r.op.Routes, 0))
		distinct := map[int32]bool{}
		for _, choice := range routes {
			distinct[choice.Expert] = true
		}
		woken += len(distinct)
	}
	lap := r.medianLap(func() {
		for _, l := range layers {
			r.dev.Route(l.route)
			r.dev.MixExperts(l.mix)
		}
	}).Seconds()
	count, mix := float64(len(layers)), layers[0].mix
	expertBytes := expertLayoutOf(mix.Up.Shape().MatrixShape).bytes + expertLayoutOf(mix.Down.Shape().MatrixShape).bytes
	return fmt.Sprintf("%4d rows: %6.1f µs a layer, %5.1f experts read at %.2f TB/s, %3.0f TFLOP/s",
		rows, lap/count*1e6, float64(woken)/count, float64(woken)*float64(expertBytes)/lap/1e12,
		count*float64(6*rows*r.active*r.hidden*r.width)/lap/1e12)
}

func (r *mixtureRig) medianLap(body func()) time.Duration {
	graph, err := r.dev.Record(body)
	r.must(err)
	laps := make([]time.Duration, 5)
	for range len(laps) + 1 {
		r.dev.Replay(graph)
		r.dev.Mark()
	}
	r.must(r.dev.Sync())
	r.must(r.dev.Laps(laps))
	slices.Sort(laps)
	return laps[len(laps)/2]
}
