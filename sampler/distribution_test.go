package sampler

import (
	"math"
	"math/bits"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// A block's verdict depends on the drafts past it too. If the next step drew those again from the same noise, each step
// would be exact by itself, and the text would not.
func TestTextOfSeveralStepsHasTheTargetsDistribution(t *testing.T) {
	const texts, length, drafts = 40000, 4, 3
	// The target gives the token 1 with this chance, and the drafter with the other, whatever the context.
	const p, q = 0.3, 0.7
	dev := modeltest.OpenDevice(t)
	limits := device.Limits{Rows: 1, Blocks: 1, LogitRows: drafts + 1, Width: 32, QueryWidth: 64, Vocabulary: 2}
	if err := dev.Reserve(limits); err != nil {
		t.Fatal(err)
	}
	upload := func(data []byte) device.Buffer {
		buffer, err := dev.Alloc(int64(len(data)))
		if err != nil {
			t.Fatal(err)
		}
		dev.Write(buffer, 0, data)
		return buffer
	}
	logits := func(chance float64) device.Logits {
		var rows []float32
		for range drafts + 1 {
			rows = append(rows, 0, float32(math.Log(chance/(1-chance))))
		}
		return device.Logits{Buffer: upload(device.Bytes(rows)), Width: 2, Drawable: 2}
	}
	slots := make([]int32, 2*drafts+1)
	config := Config{Tokens: upload(device.Bytes(slots)), Logits: logits(p), DraftLogits: logits(q)}
	s := New(dev, config)

	var counts [1 << length]float64
	for seed := range uint64(texts) {
		source := newSource(warm, Seed{Value: seed})
		run := Run{Source: &source, Drafts: drafts, Slot: drafts, DraftRows: make([]int32, drafts)}
		for run.Text.Len() < length {
			drafting := device.Sample{Logits: config.DraftLogits, Tokens: config.Tokens}
			for i := range drafts {
				filter, noise := source.DraftDraw(run.Text.Len() + i)
				drafting.Draws = append(drafting.Draws, device.Draw{Slot: int32(i), Filter: filter, Noise: noise})
			}
			dev.Sample(drafting)
			s.Sample([]Run{run})
			if err := dev.Read(device.Bytes(slots), config.Tokens, 0); err != nil {
				t.Fatal(err)
			}
			run.Text.Output = append(run.Text.Output, s.Verdict(run, slots)...)
		}
		text := 0
		for _, token := range run.Text.Output[:length] {
			text = 2*text + int(token)
		}
		counts[text]++
	}
	chiSquare := 0.0
	for text, count := range counts {
		ones := float64(bits.OnesCount(uint(text)))
		want := texts * math.Pow(p, ones) * math.Pow(1-p, length-ones)
		chiSquare += (count - want) * (count - want) / want
	}
	// With 15 degrees of freedom, chance exceeds this about once in a million.
	if t.Logf("χ² is %.0f", chiSquare); chiSquare > 57 {
		t.Errorf("the counts are %v", counts)
	}
}
