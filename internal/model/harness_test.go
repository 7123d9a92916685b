package model

import (
	"bytes"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

const (
	blockTokens = 32
	// maxSequences is the most sequences of one test batch.
	maxSequences = 64
	logitRows    = 256
	// maxStates is the most sequences of one test that have a state.
	maxStates = 8
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// rig is the least of an engine that can run a model: a device, an arena, and buffers for ids and logits.
type rig struct {
	*Model
	t                    *testing.T
	arena, ids, computed device.Buffer
	// blocks bounds the blocks in use at once, of which taken are.
	blocks, taken int
	// farBytes, if not 0, puts every other block that far into the arena. An offset that wraps there then lands on
	// the blocks in between.
	farBytes int64
	poison   []byte // a block of NaN
}

type rigOptions struct {
	rows     int
	tokens   int // of all sequences together
	farBytes int64
}

func newRig(t *testing.T, dev device.Device, c Config, source Source, opts rigOptions) *rig {
	t.Helper()
	r := &rig{t: t, blocks: opts.tokens/blockTokens + maxSequences, farBytes: opts.farBytes}
	if shape := c.CacheShape(device.FP8); shape.Recurrent() {
		paging := device.Paging{}.With(shape.State, blockTokens*shape.TokenBytes())
		r.blocks += maxStates * paging.State()
	}
	limits := c.Limits(dev.Info(), opts.rows)
	limits.Blocks, limits.LogitRows = r.blocks, logitRows
	if err := dev.Reserve(limits); err != nil {
		t.Fatal(err)
	}
	r.Model = must(Load(t.Context(), dev, c, source, Options{MaxRows: opts.rows}))(t)
	largestBlock := blockTokens * c.CacheShape(device.F16).TokenBytes()
	r.arena = must(dev.Alloc(opts.farBytes + int64(r.blocks+1)*largestBlock))(t)
	r.ids = must(dev.Alloc(4 * int64(opts.rows)))(t)
	r.computed = must(dev.Alloc(4 * logitRows * int64(c.Vocabulary)))(t)
	return r
}

// openRig loads a folder's checkpoint on a device of its own.
func openRig(t *testing.T, dir string, opts rigOptions) *rig {
	t.Helper()
	return newRig(t, modeltest.OpenDevice(t), must(ReadConfig(dir))(t), Checkpoint(dir), opts)
}

// bind starts again with an empty cache of the given type.
func (r *rig) bind(cacheType device.DType) {
	r.t.Helper()
	shape := r.config.CacheShape(cacheType)
	cache := device.Cache{
		CacheShape: shape, Arena: r.arena, BlockTokens: blockTokens, BlockBytes: blockTokens * shape.TokenBytes(),
	}
	if err := r.Bind(cache, r.ids); err != nil {
		r.t.Fatal(err)
	}
	r.taken, r.poison = 0, bytes.Repeat([]byte{0xff}, int(cache.BlockBytes))
}

// takeBlock returns a block full of NaN, so that what an earlier run stored cannot stand in for a missing store.
func (r *rig) takeBlock() int32 {
	r.taken++
	block := int64(r.taken / 2)
	if r.taken%2 == 0 {
		block += max(r.farBytes/r.cache.BlockBytes, int64(r.blocks/2))
	}
	r.dev.Write(r.arena, block*r.cache.BlockBytes, r.poison)
	return int32(block)
}

// textReader is a sequence that is being teacher-forced through a text.
type textReader struct {
	text   []int32
	length int
	blocks []int32
	state  device.State
}

// cover gives a reader the blocks for a length.
func (r *rig) cover(s *textReader, length int) {
	for len(s.blocks) < r.cache.BlocksFor(length) {
		s.blocks = append(s.blocks, r.takeBlock())
	}
	for len(s.state.Blocks) < r.cache.Paging().State() {
		s.state.Blocks = append(s.state.Blocks, r.takeBlock())
	}
}

// advance feeds each reader its next count tokens in one pass, and returns the position of each row.
func (r *rig) advance(count int, readers ...*textReader) (positions []int) {
	var ids []int32
	sequences := make([]device.Sequence, len(readers))
	for i, s := range readers {
		r.cover(s, s.length+count)
		sequences[i] = device.Sequence{Start: s.length, Count: count, Slot: len(ids), Blocks: s.blocks, State: &s.state}
		for range count {
			ids, positions = append(ids, s.text[s.length]), append(positions, s.length)
			s.length++
		}
	}
	r.dev.Write(r.ids, 0, device.Bytes(ids))
	r.Forward(sequences)
	return positions
}

// logits returns those of up to logitRows rows of the latest pass.
func (r *rig) logits(rows ...int32) [][]float32 {
	r.t.Helper()
	// In two calls, as an engine gathers rows from several passes.
	half := len(rows) / 2
	r.Logits(rows[:half], r.computed, 0)
	r.Logits(rows[half:], r.computed, half)
	width := r.config.Vocabulary
	flat := make([]float32, len(rows)*width)
	if err := r.dev.Read(device.Bytes(flat), r.computed, 0); err != nil {
		r.t.Fatal(err)
	}
	logits := make([][]float32, len(rows))
	for i := range logits {
		logits[i] = flat[i*width:][:width]
	}
	return logits
}

// sampleText is n ids that every tiny model knows.
func sampleText(n int) []int32 {
	text := make([]int32, n)
	for i := range text {
		text[i] = int32(device.Noise(1).With(uint64(i)) % modeltest.Vocabulary)
	}
	return text
}

// allLogits runs a text of up to logitRows tokens in one pass over an empty cache.
func (r *rig) allLogits(cacheType device.DType, text []int32) [][]float32 {
	r.t.Helper()
	r.bind(cacheType)
	rows := make([]int32, len(text))
	for i, position := range r.advance(len(text), &textReader{text: text}) {
		rows[i] = int32(position)
	}
	return r.logits(rows...)
}
