package cpu

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"hunch/internal/device"
)

// fixture is a device with a valid batch and valid operations, which a test then spoils.
type fixture struct {
	*backend
	t         *testing.T
	valid     device.Batch
	embed     device.Embed
	qkv       device.ProjectQKV
	attend    device.Attend
	gated     device.ProjectGated
	residual  device.ProjectResidual
	head      device.Head
	sample    device.Sample
	rectified device.ProjectRectified
	extend    device.Extend
}

const (
	fixtureRows  = 4
	fixtureWidth = 64
)

func newFixture(t *testing.T) *fixture {
	const rows, width = fixtureRows, fixtureWidth
	f := &fixture{backend: openBackend(t, fastestKernels(), 2), t: t}
	succeed(t, f.Reserve(device.Limits{
		Rows: 2 * rows, Blocks: 4, LogitRows: 2, Width: 3 * width, Vocabulary: width, QueryWidth: width,
	}))
	// Every weight of output i is i + 1.
	host := func(out int) device.HostMatrix {
		var weights []float32
		for i := range out {
			weights = append(weights, slices.Repeat([]float32{float32(i + 1)}, width)...)
		}
		shape := device.MatrixShape{In: width, Out: out, Type: device.F32}
		return device.HostMatrix{MatrixShape: shape, Weights: device.Bytes(weights)}
	}
	cache := device.Cache{CacheShape: device.CacheShape{
		Layers: 1, QueryHeads: 1, KVHeads: 1, HeadSize: width, Keys: device.F16, Values: device.F16,
	}, Arena: f.floats(2048), BlockBytes: 4096, BlockTokens: 16}
	square, norm := must(f.NewMatrix(host(width)))(t), device.Norm{Weight: f.floats(width)}
	x, y, stream, tokens := f.floats(rows*width), f.floats(rows*width), f.floats(rows*width), f.floats(rows)
	f.Write(tokens, 0, device.Bytes([]int32{0, 1, 2, 3}))

	f.valid = device.Batch{Rows: rows, Cache: cache, Sequences: []device.Sequence{{Count: 2, Blocks: []int32{0}}}}
	f.embed = device.Embed{Rows: rows, Tokens: tokens, Table: square, Norm: norm, Residual: stream, Out: x}
	f.qkv = device.ProjectQKV{
		Rows: rows, In: x, Weight: must(f.NewMatrix(host(3 * width)))(t), Frequencies: f.floats(width / 2),
		Cache: cache, Queries: y,
	}
	f.attend = device.Attend{Rows: rows, Queries: y, Cache: cache, Out: x}
	gateUp := must(f.NewGatedMatrix(host(width), host(width)))(t)
	f.gated = device.ProjectGated{Rows: rows, In: x, Weight: gateUp, Out: y}
	f.residual = device.ProjectResidual{Rows: rows, In: y, Weight: square, Norm: norm, Residual: stream, Out: x}
	f.head = device.Head{In: x, Rows: []int32{1}, Weight: square, Out: y}
	f.rectified = device.ProjectRectified{Rows: rows, In: x, Weight: square, Out: y}
	f.extend = device.Extend{
		In: x, Rows: []int32{1}, Slots: []int32{0}, Tokens: tokens, Weight: square, Table: square, Norm: norm, Out: y,
	}
	f.sample = device.Sample{
		Logits: device.Logits{Buffer: y, Width: width, Drawable: width},
		Tokens: tokens, Draws: []device.Draw{{Slot: 3}},
	}
	return f
}

// floats returns a buffer of ones.
func (f *fixture) floats(n int) device.Buffer {
	b := must(f.Alloc(int64(4 * n)))(f.t)
	f.Write(b, 0, device.Bytes(slices.Repeat([]float32{1}, n)))
	return b
}

func (f *fixture) read(b device.Buffer) []float32 {
	values := make([]float32, b.Bytes()/4)
	succeed(f.t, f.Read(device.Bytes(values), b, 0))
	return values
}

func (f *fixture) layers() {
	f.Embed(f.embed)
	f.ProjectQKV(f.qkv)
	f.Attend(f.attend)
	f.ProjectGated(f.gated)
	f.ProjectRectified(f.rectified)
	f.ProjectResidual(f.residual)
}

func (f *fixture) runAll() error {
	f.SetBatch(f.valid)
	f.layers()
	f.Head(f.head)
	f.Sample(f.sample)
	f.Extend(f.extend)
	return f.Sync()
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func TestGraphFreezesArgumentsButReadsTheBatch(t *testing.T) {
	f := newFixture(t)
	recorded := f.embed
	g := must(f.Record(func() { f.Embed(f.embed) }))(t)
	f.embed.Residual = f.floats(fixtureRows * fixtureWidth)
	f.valid.Sequences[0].Slot = 2
	f.SetBatch(f.valid)
	f.valid.Sequences[0].Slot = 0
	f.Replay(g)

	got := f.read(recorded.Residual)
	if got[0] != 3 || got[fixtureWidth] != 4 {
		t.Errorf("the recorded buffer has rows of %g and %g, want 3 and 4 for ids 2 and 3", got[0], got[fixtureWidth])
	}
	if slices.ContainsFunc(got[2*fixtureWidth:], func(x float32) bool { return !isNaN(x) }) {
		t.Error("padding rows are not all NaN")
	}
	if slices.Max(f.read(f.embed.Residual)) != 1 {
		t.Error("the replay wrote to a buffer that was named only after the recording")
	}
}

func TestRecordRefusesWhatAGraphCannotHold(t *testing.T) {
	for name, call := range map[string]func(f *fixture){
		"SetBatch": func(f *fixture) { f.SetBatch(f.valid) },
		"Write":    func(f *fixture) { f.Write(f.embed.Out, 0, []byte{0}) },
		"Read":     func(f *fixture) { _ = f.Read([]byte{0}, f.embed.Out, 0) },
		"Alloc":    func(f *fixture) { _, _ = f.Alloc(4) },
		"Head":     func(f *fixture) { f.Head(f.head) },
		"Sample":   func(f *fixture) { f.Sample(f.sample) },
		"Adjust":   func(f *fixture) { f.Adjust(device.Adjust{}) },
		"Mask":     func(f *fixture) { f.Mask(device.Mask{}) },
		"Peek":     func(f *fixture) { f.Peek(f.head.Out, 4) },
		"Rank":     func(f *fixture) { f.Rank(device.Rank{}) },
		"Extend":   func(f *fixture) { f.Extend(f.extend) },
		"Select":   func(f *fixture) { f.Select(device.Select{}) },
		"Sync":     func(f *fixture) { _ = f.Sync() },
		"Record":   func(f *fixture) { _, _ = f.Record(f.layers) },
		"in a graph of 4 rows": func(f *fixture) {
			f.embed.Rows = 2
			f.Embed(f.embed)
		},
	} {
		f := newFixture(t)
		_, err := f.Record(func() {
			f.layers()
			call(f)
		})
		wantError(t, err, name)
	}
}

func TestReplayRefusesAnotherKindOfBatch(t *testing.T) {
	for want, spoil := range map[string]func(f *fixture){
		"SetBatch has not been called": func(*fixture) {},
		"for 4 rows, but the batch has 2": func(f *fixture) {
			f.valid.Rows = 2
			f.SetBatch(f.valid)
		},
		"not that of the batch": func(f *fixture) {
			f.valid.Cache.Arena = f.floats(2048)
			f.SetBatch(f.valid)
		},
		"not recorded on this device": func(f *fixture) { f.backend = newFixture(t).backend },
	} {
		f := newFixture(t)
		g := must(f.Record(f.layers))(t)
		spoil(f)
		f.Replay(g)
		wantError(t, f.Sync(), want)
	}
}

func TestBadArgumentsAreErrors(t *testing.T) {
	succeed(t, newFixture(t).runAll())
	for want, spoil := range map[string]func(f *fixture){
		"names block 2":             func(f *fixture) { f.valid.Sequences[0].Blocks[0] = 2 },
		"from slot 3 of 4":          func(f *fixture) { f.valid.Sequences[0].Slot = 3 },
		"Rows must be positive":     func(f *fixture) { f.embed.Rows = 0 },
		"Tokens is not a buffer":    func(f *fixture) { f.embed.Tokens = nil },
		"Out is not a buffer":       func(f *fixture) { f.embed.Out = newFixture(t).embed.Out },
		"Table is not a matrix":     func(f *fixture) { f.embed.Table = nil },
		"Norm.Weight has 252 bytes": func(f *fixture) { f.embed.Norm.Weight = f.floats(fixtureWidth - 1) },
		"not 3 heads of 64":         func(f *fixture) { f.qkv.Weight = f.head.Weight },
		"Bias has 256 bytes":        func(f *fixture) { f.qkv.Bias = f.floats(fixtureWidth) },
		"KeyNorm.Weight":            func(f *fixture) { f.qkv.QueryNorm = f.embed.Norm },
		"Layer is 1":                func(f *fixture) { f.attend.Layer = 1 },
		"heads of size 0":           func(f *fixture) { f.attend.Cache.HeadSize = 0 },
		"Queries and Out must be":   func(f *fixture) { f.attend.Out = f.attend.Queries },
		"NewGatedMatrix":            func(f *fixture) { f.gated.Weight = f.head.Weight },
		"In and Residual must be":   func(f *fixture) { f.residual.In = f.residual.Residual },
		"a row of In is 4":          func(f *fixture) { f.head.Rows[0] = 4 },
		"cannot hold 5 rows":        func(f *fixture) { f.head.First = 4 },
		"Limits.LogitRows":          func(f *fixture) { f.head.Rows = make([]int32, 3) },
		"Positions has 4 bytes":     func(f *fixture) { f.embed.Positions = f.floats(1) },
		"is not Centred":            func(f *fixture) { f.qkv.KeyNorm.Centred = true },
		"Bias has 4 bytes":          func(f *fixture) { f.rectified.Bias = f.floats(1) },
		"Norm.Weight is not":        func(f *fixture) { f.residual.Norm.Weight = nil },
		"Limits.FP8Width":           func(f *fixture) { f.qkv.Weight.(*matrix).FP8Inputs = true },
		"only the layers' matrices": func(f *fixture) {
			f.limits.FP8Width, f.scratch.rounded = fixtureWidth, make([]float32, fixtureRows*fixtureWidth)
			f.head.Weight.(*matrix).FP8Inputs = true
		},
		"Limits.ReorderedWidth":       func(f *fixture) { f.qkv.Weight.(*matrix).order = make([]int32, 1) },
		"1 Rows and 0 Slots":          func(f *fixture) { f.extend.Slots = nil },
		"a slot is 4":                 func(f *fixture) { f.extend.Slots[0] = 4 },
		"and Weight 192 outputs":      func(f *fixture) { f.extend.Weight = f.qkv.Weight },
		"Partial needs":               func(f *fixture) { f.residual.Partial = true },
		"Sliced needs":                func(f *fixture) { f.head.Sliced = 1 },
		"Slot is 4":                   func(f *fixture) { f.sample.Draws[0].Slot = 4 },
		"slot 3 is written twice":     func(f *fixture) { f.sample.Draws = slices.Repeat(f.sample.Draws, 2) },
		"RatingSlot is 4":             func(f *fixture) { f.sample.Draws[0].RatingSlot = 4 },
		"is out of range":             func(f *fixture) { f.sample.Draws[0].Filter.Temperature = nan },
		"65 drawable ids":             func(f *fixture) { f.sample.Logits.Drawable++ },
		"lie outside the destination": func(f *fixture) { f.Write(f.embed.Tokens, 15, []byte{0, 0}) },
		"Reserve has not been called": func(f *fixture) { f.scratch = nil },
		"cpu: the device is closed":   func(f *fixture) { succeed(t, f.Close()) },
		"DraftLogits has 0 drawable":  func(f *fixture) { f.sample.Checks = make([]device.Check, 1) },
	} {
		f := newFixture(t)
		spoil(f)
		wantError(t, f.runAll(), want)
	}
}

func TestWorkAfterAFailureIsDropped(t *testing.T) {
	f := newFixture(t)
	out := f.embed.Out.(*buffer).data
	before := slices.Clone(out)
	f.Write(nil, 0, nil)
	wantError(t, f.runAll(), "cpu: Write")
	if !bytes.Equal(out, before) {
		t.Error("an operation ran after the failure")
	}
}

func TestOpenRefusesNonsense(t *testing.T) {
	for _, threads := range []int{-1, maxThreads + 1} {
		_, err := Open(Options{Threads: threads})
		wantError(t, err, "threads")
	}
}
