package model

import (
	"fmt"
	"strings"
	"testing"

	"hunch/internal/checkpoint"
	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// Package ranks holds the logits of shares against those of the whole.

const largeShape = testdata + "shapes/llama-3.3-70b-awq"

func TestSharesThatCannotWorkAreRefused(t *testing.T) {
	tiny := func(name string, heads, keyHeads, width int) Config {
		return must(ReadConfig(modeltest.Write(t, name, modeltest.Options{Layers: 1, Config: object{
			"num_attention_heads": heads, "num_key_value_heads": keyHeads, "head_dim": 64, "intermediate_size": width,
		}})))(t)
	}
	for _, c := range []struct {
		Config
		ranks        int
		cause, sizes string
	}{
		{must(ReadConfig(largeShape))(t), 3, "the model's 64 attention heads", "[1 2 4 8 16 32]"},
		{must(ReadConfig(largeShape))(t), 64, "the 224 quantisation groups of model.layers.0.mlp.down_proj", "32]"},
		{tiny("llama", 12, 4, 384), 6, "the model's 4 key heads", "[1 2 4 12]"},
		{tiny("llama", 12, 1, 64), 4, "the MLP's width of 64", "[1 2]"},
		{tiny("llama-awq128", 4, 1, 512), 4, "the 2 quantisation groups of model.layers.0.self_attn.o_proj", "[1 2]"},
		{tiny("llama-gptq-ordered", 2, 1, 256), 2, "activation order", "[1]"},
	} {
		_, err := c.Share(0, c.ranks)
		if err == nil || !strings.Contains(err.Error(), c.cause) || !strings.HasSuffix(err.Error(), c.sizes) {
			t.Errorf("the error is %v, and should name %s and the sizes %s", err, c.cause, c.sizes)
		}
	}
}

func TestAShareNeedsAGroup(t *testing.T) {
	share := must(must(ReadConfig(modeltest.Write(t, "llama", modeltest.Options{})))(t).Share(1, 2))(t)
	dev := modeltest.OpenDevice(t)
	if _, err := Load(t.Context(), dev, share, Dummy(0), Options{MaxRows: 1}); err == nil {
		t.Error("half a model was loaded as if it were whole")
	}
}

func TestAQuarterOfTheLargeModelIsUnderThreeTenths(t *testing.T) {
	dev, whole := modeltest.OpenDevice(t), must(ReadConfig(largeShape))(t)
	share := must(whole.Share(3, 4))(t)
	if ratio := float64(share.WeightBytes(dev)) / float64(whole.WeightBytes(dev)); ratio < 0.25 || ratio > 0.30 {
		t.Errorf("a rank holds %.3f of the weights", ratio)
	}
	if got, all := share.CacheShape(device.FP8).TokenBytes(), whole.CacheShape(device.FP8).TokenBytes(); 4*got != all {
		t.Errorf("a rank holds %d of a token's %d bytes", got, all)
	}
}

func TestOnlyTheShareIsRepacked(t *testing.T) {
	for _, name := range []string{"qwen2-gptq-v2", "llama-compressed-scales"} {
		dir := modeltest.Write(t, name, modeltest.Options{Layers: 1, Shape: object{
			"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64, "intermediate_size": 256,
		}})
		v := must(must(ReadConfig(dir))(t).Share(1, 2))(t).inventory()
		r := must(Checkpoint(dir).open(v))(t).(*storedReader)
		defer r.close()
		for _, m := range v.matrices[len(v.matrices)-4:] {
			part := m.parts[0]
			stored := must(r.read(part.tensors()...))(t)
			_, rest, err := part.narrow(stored, part.shard)
			if err != nil || rest != (checkpoint.Shard{Size: 1}) || len(stored[0].Data) != part.In*part.Out/4 {
				t.Errorf("%s: %d bytes of %s are to be repacked, with the error %v",
					name, len(stored[0].Data), part.module, err)
			}
		}
	}
}

// alone runs a share without its collectives, so that its results mean nothing.
type alone struct{ device.Device }

func (alone) Broadcast(device.Buffer, int64) {}
func (d alone) Info() device.Info {
	info := d.Device.Info()
	info.Ranks = 2
	return info
}

func (d alone) ProjectResidual(op device.ProjectResidual) {
	op.Partial = false
	d.Device.ProjectResidual(op)
}

func (d alone) Head(op device.Head) {
	op.Sliced = 0
	d.Device.Head(op)
}

// BenchmarkShare times a pass and the head of the 70B, whole and as one rank's share without collectives, for one
// sequence after 1,024 tokens in an FP8 cache. The weights are dummies.
func BenchmarkShare(b *testing.B) {
	if modeltest.DeviceName() == "cpu" {
		b.Skip("needs a GPU")
	}
	for _, ranks := range []int{4, 1} {
		b.Run(fmt.Sprint("ranks", ranks), func(b *testing.B) {
			benchmarkShare(b, must(must(ReadConfig(largeShape))(b).Share(0, ranks))(b))
		})
	}
}

func benchmarkShare(b *testing.B, c Config) {
	const context, mostRows, stepsEach = 1024, 32, 20
	dev := alone{modeltest.OpenDevice(b)}
	free := func() int64 {
		bytes, _, err := dev.Capacity()
		return must(bytes, err)(b)
	}
	cache := device.Cache{CacheShape: c.CacheShape(device.FP8), BlockTokens: blockTokens}
	blocks := make([]int32, cache.BlocksFor(context+mostRows))
	for i := range blocks {
		blocks[i] = int32(i)
	}
	limits := c.Limits(dev.Info(), mostRows).Union(device.Limits{Blocks: len(blocks), LogitRows: mostRows})
	must(0, dev.Reserve(limits))(b)
	before := free()
	m := must(Load(b.Context(), dev, c, Dummy(0), Options{MaxRows: mostRows}))(b)
	b.ReportMetric(float64(before-free())/1e9, "GB-loaded")

	cache.BlockBytes = device.BlockBytesFor(blockTokens * cache.TokenBytes())
	cache.Arena = must(dev.Alloc(int64(len(blocks)) * cache.BlockBytes))(b)
	tokens, logits := must(dev.Alloc(4*mostRows))(b), must(dev.Alloc(4*mostRows*int64(c.Vocabulary)))(b)
	dev.Write(tokens, 0, device.Bytes(sampleText(mostRows)))
	must(0, m.Bind(cache, tokens))(b)
	step := func(start, rows int) {
		m.Forward([]device.Sequence{{Start: start, Count: rows, Blocks: blocks}})
		m.Logits(blocks[:rows], logits, 0) // they count from 0, as rows do
		must(0, dev.Sync())(b)
	}
	for start := 0; start < context; start += mostRows {
		step(start, mostRows)
	}
	for _, rows := range []int{1, 6, 32} {
		step(context, rows)
		began := b.Elapsed()
		for range b.N * stepsEach {
			step(context, rows)
		}
		b.ReportMetric((b.Elapsed()-began).Seconds()*1e3/float64(b.N*stepsEach), fmt.Sprintf("ms/%d-rows", rows))
	}
	b.ReportMetric(0, "ns/op") // which would be that of loading
}
