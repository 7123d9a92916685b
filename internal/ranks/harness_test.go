package ranks

import (
	"os"
	"testing"
	"time"

	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/kernels/cpu"
)

func TestMain(m *testing.M) {
	FollowIfAsked(joinCPU)
	if os.Getenv(parentVariable) != "" {
		beParent()
	}
	m.Run()
}

func joinCPU(seat Seat) (device.Device, error) {
	return cpu.Join(cpu.Options{Threads: 1}, cpu.Group{Rank: seat.Rank, Size: seat.Size, Links: seat.Links})
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const (
	maxRows     = 160
	blockTokens = 16
	// States lie after the first textBlocks.
	textBlocks, blocks = 32, 512
)

// rig is the least of an engine that can lead a group, or run a whole model without one.
type rig struct {
	group          *Group
	failed         chan error
	device         device.Device
	model          *model.Model
	tokens, logits device.Buffer
}

// join starts a group, and loads nothing.
func join(t testing.TB, c Config) *rig {
	t.Helper()
	r := &rig{failed: make(chan error, 1)}
	if c.Size == 1 {
		r.device = must(cpu.Open(cpu.Options{Threads: 1}))(t)
	} else {
		if c.Join == nil {
			c.Join = joinCPU
		}
		if c.Patience == 0 {
			c.Patience = time.Minute
		}
		c.Failed = func(cause error) { r.failed <- cause }
		r.group = must(Start(c))(t)
		t.Cleanup(r.group.Close)
		r.device = must(r.group.Join())(t)
	}
	t.Cleanup(func() { check(t, r.device.Close()) })
	return r
}

func open(t testing.TB, c Config, dir string, cacheType device.DType) *rig {
	t.Helper()
	r := join(t, c)
	config := must(must(model.ReadConfig(dir))(t).Share(0, c.Size))(t)
	limits := config.Limits(r.device.Info(), maxRows).Union(device.Limits{Blocks: blocks, LogitRows: maxRows})
	check(t, r.device.Reserve(limits))
	options := model.Options{MaxRows: maxRows}
	if r.group != nil {
		r.group.Load(Load{Dir: dir, MaxRows: maxRows, Slots: 2 * maxRows, Blocks: blocks, LogitRows: maxRows}, config)
		options.Followers = r.group
	}
	r.model = must(model.Load(t.Context(), r.device, config, model.Checkpoint(dir), options))(t)
	r.tokens = must(r.device.Alloc(4 * 2 * maxRows))(t)
	r.logits = must(r.device.Alloc(4 * (maxRows + 1) * int64(config.Vocabulary)))(t)

	// As beside a draft model, rank 0's blocks are larger than the followers'.
	cache := device.Cache{CacheShape: config.CacheShape(cacheType), BlockTokens: blockTokens}
	cache.BlockBytes = 2 * blockTokens * cache.TokenBytes()
	cache.Arena = must(r.device.Alloc(blocks * cache.BlockBytes))(t)
	if r.group != nil {
		must(r.group.Loaded())(t)
		r.group.Bind(Cache{
			Type: cacheType, Blocks: blocks, BlockTokens: blockTokens, StateBlockBytes: cache.Paging().BlockBytes,
		})
		r.group.Ready()
	}
	check(t, r.model.Bind(cache, r.tokens))
	return r
}

// pass returns the logits of every row.
func (r *rig) pass(tokens []int32, sequences ...device.Sequence) ([]float32, error) {
	r.device.Write(r.tokens, 0, device.Bytes(tokens))
	r.model.Forward(sequences)
	rows := make([]int32, device.Batch{Sequences: sequences}.LiveRows())
	for i := range rows {
		rows[i] = int32(len(rows) - 1 - i)
	}
	r.model.Logits(rows, r.logits, 1)
	width := r.model.Config().Vocabulary
	logits := make([]float32, len(rows)*width)
	return logits, r.device.Read(device.Bytes(logits), r.logits, 4*int64(width))
}

// failure waits for the group to fail.
func (r *rig) failure(t testing.TB) error {
	t.Helper()
	select {
	case err := <-r.failed:
		return err
	case <-time.After(time.Minute):
		t.Fatal("the group has not failed")
		return nil
	}
}
