//go:build cuda

package cuda

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/x448/float16"

	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/kernels/cpu"
)

// recurRig has the same random rows and weights on every device.
type recurRig struct {
	testing.TB
	dev    device.Device
	random *rand.Rand
	op     device.Recur // without Rows and Layer
	free   []int32
}

func (r *recurRig) must(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r *recurRig) alloc(bytes int64) device.Buffer {
	b, err := r.dev.Alloc(bytes)
	r.must(err)
	return b
}

// normals are exact in fp16.
func (r *recurRig) normals(count int, mean, deviation float64, t device.DType) device.Buffer {
	halves, singles := make([]uint16, count), make([]float32, count)
	for i := range halves {
		value := float16.Fromfloat32(float32(mean + deviation*r.random.NormFloat64()))
		halves[i], singles[i] = value.Bits(), value.Float32()
	}
	data := device.Bytes(singles)
	if t == device.F16 {
		data = device.Bytes(halves)
	}
	b := r.alloc(int64(len(data)))
	r.dev.Write(b, 0, data)
	return b
}

// The rigs' sequences have up to so many pending rows.
const rigPending = 12

// newRecurRig has room for so many rows and states. weight has no Out.
func newRecurRig(
	t testing.TB, open func() (device.Device, error), s device.StateShape, weight device.MatrixShape, rows, states int,
) *recurRig {
	dev, err := open()
	r := &recurRig{TB: t, dev: dev, random: rand.New(rand.NewPCG(2, 3))}
	r.must(err)
	cache := device.Cache{BlockTokens: 2048, CacheShape: device.CacheShape{
		Layers: 1, QueryHeads: 1, KVHeads: 1, HeadSize: 64, Keys: device.F16, Values: device.F16, State: s,
	}}
	cache.BlockBytes = device.BlockBytesFor(cache.UsedBytes())
	blocks := states * (cache.Paging().State() + cache.Paging().Inputs(rigPending))
	r.must(dev.Reserve(device.Limits{
		Rows: rows, Blocks: 2 * (blocks + rows), Width: max(weight.In, s.Width()), QueryWidth: 64, FP8Width: weight.In,
		RecurrentWidth: s.Width(),
	}))
	cache.Arena, r.free = r.alloc(int64(blocks)*cache.BlockBytes), device.FirstBlocks(blocks)
	r.random.Shuffle(blocks, func(i, j int) { r.free[i], r.free[j] = r.free[j], r.free[i] })

	weights, activation := model.NewRandom(1), dev.Info().Activation
	matrix := func(shape device.MatrixShape) device.Matrix {
		m, err := dev.NewMatrix(weights.Matrix(shape))
		r.must(err)
		return m
	}
	weight.Out = s.Width() - 2*s.ValueHeads
	r.op = device.Recur{
		In: r.normals(rows*weight.In, 0, 1, activation), Weight: matrix(weight),
		Gates: matrix(device.MatrixShape{In: weight.In, Out: 2 * s.ValueHeads, Type: device.F16}),
		Taps:  r.normals(s.Channels()*s.Taps, 0, 0.7, device.F32),
		// Some heads forget within a token, and some remember for thousands.
		LogRates: r.normals(s.ValueHeads, -3, 3, device.F32), RateBias: r.normals(s.ValueHeads, 0, 1, device.F32),
		// Where q ⋅ k is all but 0, a model's smaller epsilon would scale rounding errors up to the size of a result.
		Norm:  device.Norm{Weight: r.normals(s.HeadSize, 1, 0.1, device.F32), Epsilon: 1e-4},
		Cache: cache, Out: r.alloc(int64(rows * s.ValueHeads * s.HeadSize * activation.Size())),
	}
	return r
}

func (r *recurRig) take(count int) []int32 {
	blocks := r.free[:count]
	r.free = r.free[count:]
	return blocks
}

func (r *recurRig) newSequences(count int) []device.Sequence {
	sequences, paging := make([]device.Sequence, count), r.op.Cache.Paging()
	for i := range sequences {
		sequences[i] = device.Sequence{
			Blocks: make([]int32, 8),
			State:  &device.State{Blocks: r.take(paging.State()), Inputs: r.take(paging.Inputs(rigPending))},
		}
	}
	return sequences
}

// rigPass is a sequence's part of a pass.
type rigPass struct{ accepted, count, pending int }

// setBatch takes each sequence on by its part, and returns the rows.
func (r *recurRig) setBatch(sequences []device.Sequence, parts []rigPass) int {
	for i, part := range parts {
		s := &sequences[i]
		s.Start += s.Count - s.State.Pending + part.accepted
		s.Count, s.State.Accepted, s.State.Pending = part.count, part.accepted, part.pending
	}
	b := device.Batch{Sequences: sequences[:len(parts)], Cache: r.op.Cache}
	b.Rows = b.LiveRows()
	r.dev.SetBatch(b)
	return b.Rows
}

func (r *recurRig) recur(rows int) {
	op := r.op
	for op.Rows = rows; op.Layer < op.Cache.State.Layers; op.Layer++ {
		r.dev.Recur(op)
	}
}

// results takes some sequences through passes, and returns the last layer's result of each.
func (r *recurRig) results(sequences int, passes [][]rigPass) (all [][]float32) {
	defer r.dev.Close()
	texts, s := r.newSequences(sequences), r.op.Cache.State
	for _, parts := range passes {
		rows := r.setBatch(texts, parts)
		r.recur(rows)
		singles := make([]float32, rows*s.ValueHeads*s.HeadSize)
		if all = append(all, singles); r.dev.Info().Activation == device.F32 {
			r.must(r.dev.Read(device.Bytes(singles), r.op.Out, 0))
			continue
		}
		halves := make([]uint16, len(singles))
		r.must(r.dev.Read(device.Bytes(halves), r.op.Out, 0))
		for i, bits := range halves {
			singles[i] = float16.Frombits(bits).Float32()
		}
	}
	return all
}

var qwen27BState = device.StateShape{Layers: 2, KeyHeads: 16, ValueHeads: 48, HeadSize: 128, Taps: 4}

// The conformance suite's bounds hold for the worst case, and its layers are too small to give a block a second task or
// to have a product's sums in parts.
func TestLargeRecurrentLayersMatchTheCPUOverThousandsOfTokens(t *testing.T) {
	needGPU(t)
	const rows, sequences = 1500, 12
	passes := [][]rigPass{
		slices.Concat([]rigPass{{0, 1000, 0}, {0, 131, 11}, {0, 17, 1}}, slices.Repeat([]rigPass{{0, 37, 4}}, 9)),
		slices.Concat([]rigPass{{0, 1400, 0}, {11, 20, 12}, {0, 16, 0}}, slices.Repeat([]rigPass{{3, 5, 4}}, 9)),
		{{0, 1500, 0}},
		slices.Concat([]rigPass{{0, 200, 3}, {9, 1, 0}, {0, 1, 1}}, slices.Repeat([]rigPass{{4, 1, 0}}, 9)),
		slices.Repeat([]rigPass{{0, 1, 0}}, sequences),
	}
	// Under 16 independent roundings to fp16: the weights, their scales, q, k, v, z, the chunks' operands, the result.
	const bound = 4 * 0x1p-11
	weight := fp8Format
	weight.In = 512
	onHost := func() (device.Device, error) { return cpu.Open(cpu.Options{}) }
	want := newRecurRig(t, onHost, qwen27BState, weight, rows, sequences).results(sequences, passes)
	for name, invariant := range map[string]bool{"fastest": false, "invariant": true} {
		t.Run(name, func(t *testing.T) {
			eachCard(t, invariant, func(t *testing.T, open func() (device.Device, error)) {
				for i, got := range newRecurRig(t, open, qwen27BState, weight, rows, sequences).results(sequences, passes) {
					worst := worstRow(got, want[i], qwen27BState.ValueHeads*qwen27BState.HeadSize)
					if t.Logf("the worst row of pass %d is off by %.2g", i, worst); !(worst <= bound) {
						t.Errorf("that is over %.2g", bound)
					}
				}
			})
		})
	}
}

// BenchmarkRecur times a layer of Qwen3.5-27B in FP8, and its large product alone. Run it with -benchtime 1x -v.
func BenchmarkRecur(b *testing.B) {
	needGPU(b)
	b.Run("fastest", func(b *testing.B) { timeRecur(b, Options{}) })
	b.Run("invariant", func(b *testing.B) { timeRecur(b, Options{Invariant: true}) })
}

func timeRecur(b *testing.B, o Options) {
	const rows, sequences = 2048, 256
	shape, weight := qwen27BState, withFP8Inputs(fp8Format)
	shape.Layers, weight.In = 8, 5120
	r := newRecurRig(b, func() (device.Device, error) { return Open(o) }, shape, weight, rows, sequences)
	defer r.dev.Close()
	texts := r.newSequences(sequences)
	r.recur(r.setBatch(texts, slices.Repeat([]rigPass{{0, 8, 4}}, sequences)))
	for _, c := range []struct {
		sequences int
		rigPass
	}{
		{1, rigPass{0, 1, 0}}, {1, rigPass{3, 5, 4}}, {8, rigPass{0, 1, 0}}, {32, rigPass{0, 1, 0}},
		{32, rigPass{2, 4, 3}}, {128, rigPass{0, 1, 0}}, {256, rigPass{0, 1, 0}}, {1, rigPass{0, 64, 0}},
		{1, rigPass{0, 256, 0}}, {16, rigPass{0, 128, 0}}, {2, rigPass{0, 1024, 0}}, {1, rigPass{0, 2048, 0}},
	} {
		rows := r.setBatch(texts, slices.Repeat([]rigPass{c.rigPass}, c.sequences))
		layer := r.medianLap(rows, func() { r.recur(rows) })
		product := r.medianLap(rows, func() {
			for range shape.Layers {
				r.dev.(*gpu).project(r.op.In, rows, r.op.Weight.(*matrix), 0)
			}
		})
		b.Logf("%3d × %+v: %6.1f µs, the product alone %6.1f", c.sequences, c.rigPass,
			layer.Seconds()*1e6/float64(shape.Layers), product.Seconds()*1e6/float64(shape.Layers))
	}
}

// medianLap runs body from a graph where a model would.
func (r *recurRig) medianLap(rows int, body func()) time.Duration {
	if rows <= graphRows {
		graph, err := r.dev.Record(body)
		r.must(err)
		body = func() { r.dev.Replay(graph) }
	}
	laps := make([]time.Duration, 5)
	for range len(laps) + 1 {
		body()
		r.dev.Mark()
	}
	r.must(r.dev.Sync())
	r.must(r.dev.Laps(laps))
	slices.Sort(laps)
	return laps[len(laps)/2]
}
