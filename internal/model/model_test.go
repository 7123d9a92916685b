package model

import (
	"cmp"
	"slices"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

func TestBucket(t *testing.T) {
	for rows, want := range map[int]int{
		1: 1, 2: 2, 3: 4, 4: 4, 5: 8, 8: 8, 9: 16, 66: 72, 128: 128, 129: 144, 240: 240, 241: 250, 250: 250, 251: 251,
	} {
		if got := Bucket(rows, 250); got != want {
			t.Errorf("%d rows run as %d, want %d", rows, got, want)
		}
	}
}

func TestCacheShape(t *testing.T) {
	for name, want := range map[string]int64{"llama-3.3-70b-awq": 163_840, "llama-3.2-3b-awq": 57_344} {
		c := must(ReadConfig(testdata + "shapes/" + name))(t)
		if fp8, half := c.CacheShape(device.FP8), c.CacheShape(device.F16); fp8.TokenBytes() != want ||
			half.TokenBytes() != 2*want {
			t.Errorf("%s: a token takes %d and %d bytes, want %d and twice that",
				name, fp8.TokenBytes(), half.TokenBytes(), want)
		}
	}
}

// replayingDevice notes which graphs are recorded and replayed, under a small limit for them.
type replayingDevice struct {
	device.Device
	recorded, replayed []int
}

func (d *replayingDevice) Info() device.Info {
	info := d.Device.Info()
	info.GraphRows = 20
	return info
}

func (d *replayingDevice) Record(body func()) (device.Graph, error) {
	g, err := d.Device.Record(body)
	if err == nil {
		d.recorded = append(d.recorded, g.Rows())
	}
	return g, err
}

func (d *replayingDevice) Replay(g device.Graph) {
	d.replayed = append(d.replayed, g.Rows())
	d.Device.Replay(g)
}

func TestPassesReplayGraphsRecordedBeforehand(t *testing.T) {
	dir := modeltest.Write(t, "llama", modeltest.Options{})
	dev := &replayingDevice{Device: modeltest.OpenDevice(t)}
	r := newRig(t, dev, must(ReadConfig(dir))(t), Checkpoint(dir), rigOptions{rows: 30})
	r.bind(device.F16)
	s := &textReader{text: sampleText(100)}
	for _, count := range []int{1, 3, 9, 17, 21, 30} {
		r.advance(count, s)
	}
	if err := dev.Sync(); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(dev.recorded, []int{1, 2, 4, 8, 16, 20}) || !slices.Equal(dev.replayed, []int{1, 4, 16, 20}) {
		t.Errorf("recorded graphs of %v rows and replayed %v", dev.recorded, dev.replayed)
	}

	cache := r.Cache()
	cache.Layers--
	wantError(t, r.Bind(cache, r.ids), "does not fit")
}

// An FP8 cache must cost a model with very large key biases no more than it costs one without.
func TestFP8CacheSurvivesLargeKeyBiases(t *testing.T) {
	text := sampleText(48)
	cost := map[string]float64{}
	for _, name := range []string{"llama", "qwen2"} {
		t.Run(name, func(t *testing.T) {
			r := openRig(t, modeltest.Write(t, name, modeltest.Options{}), rigOptions{rows: len(text)})
			exact := slices.Concat(r.allLogits(device.F16, text)...)
			r.bind(device.FP8)
			var decoded []float32
			for s := (&textReader{text: text}); s.length < len(text); {
				r.advance(1, s)
				decoded = append(decoded, r.logits(0)[0]...)
			}
			cost[name] = distance(decoded, exact) / distance(exact, make([]float32, len(exact)))
		})
	}
	if ok := cost["qwen2"] > 0 && cost["qwen2"] < cost["llama"]; !ok {
		t.Errorf("relative errors of the logits under FP8: %v", cost)
	}
}

func TestTinyDraftAgreesOftenButNotAlways(t *testing.T) {
	text := sampleText(200)
	var greedy [][]int
	for _, write := range []func(testing.TB, string, modeltest.Options) string{modeltest.Write, modeltest.WriteDraft} {
		t.Run("", func(t *testing.T) {
			var ids []int
			r := openRig(t, write(t, "llama", modeltest.Options{}), rigOptions{rows: len(text)})
			for _, row := range r.allLogits(device.F16, text) {
				ids = append(ids, slices.Index(row, slices.Max(row)))
			}
			greedy = append(greedy, ids)
		})
	}
	if t.Failed() {
		return
	}
	agreed := 0
	for i := range text {
		if greedy[0][i] == greedy[1][i] {
			agreed++
		}
	}
	if agreed < 100 || agreed > 190 {
		t.Errorf("the draft agrees on %d of 200 tokens", agreed)
	}
}

// The counts are those that the models are named after, to the parameter.
func TestShapesHaveTheirModelsParameters(t *testing.T) {
	for name, want := range map[string]int{
		"llama-3.3-70b-awq": 70_553_706_496, "llama-3.1-8b-awq": 8_030_261_248, "llama-3.2-3b-awq": 3_212_749_824,
		"qwen3-4b": 4_022_468_096, "gpt-oss-120b": 116_829_156_672,
		"gemma-4-31b": 30_697_345_280 + 10*5376*2048, // with the copies of the key projections that make values
	} {
		v, got := must(ReadConfig(testdata+"shapes/"+name))(t).inventory(), 0
		for _, m := range v.matrices {
			got += m.shape().In * m.shape().Out * cmp.Or(m.stack, &stack{count: 1}).count
		}
		for _, vector := range v.vectors {
			got += int(vector.bytes() / 4)
		}
		if got != want {
			t.Errorf("%s has %d parameters, want %d", name, got, want)
		}
	}
}
