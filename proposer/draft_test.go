package proposer

import (
	"slices"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/model/modeltest"
)

const (
	testRows   = 64 // also the tokens of a block
	testBlocks = 3
)

// noisy draws each position with noise of its own.
type noisy device.Noise

func (n noisy) DraftDraw(position int) (device.Filter, device.Noise) {
	return device.Filter{Temperature: 1, TopP: 1}, device.Noise(n).With(uint64(position))
}

func (noisy) Adjustment(int, int) (run device.AdjustRun, needed bool) { return run, false }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDraft(t *testing.T) *Draft {
	dir, dev := modeltest.Write(t, "llama", modeltest.Options{}), modeltest.OpenDevice(t)
	config, err := model.ReadConfig(dir)
	check(t, err)
	limits := config.Limits(dev.Info(), testRows).Union(device.Limits{Blocks: testBlocks, LogitRows: testRows})
	check(t, dev.Reserve(limits))
	m, err := model.Load(t.Context(), dev, config, model.Checkpoint(dir), model.Options{MaxRows: testRows})
	check(t, err)
	alloc := func(bytes int64) device.Buffer {
		buffer, err := dev.Alloc(bytes)
		check(t, err)
		return buffer
	}
	cache := device.Cache{CacheShape: config.CacheShape(device.F16), BlockTokens: testRows}
	cache.BlockBytes = testRows * cache.TokenBytes()
	cache.Arena = alloc(testBlocks * cache.BlockBytes)
	tokens, width := alloc(4*testRows), config.Vocabulary
	check(t, m.Bind(cache, tokens))
	logits := device.Logits{Buffer: alloc(int64(4 * testRows * width)), Width: width, Drawable: width}
	return NewDraft(dev, m, tokens, logits)
}

func (d *Draft) tokens(t *testing.T) []int32 {
	tokens := make([]int32, testRows)
	check(t, d.device.Read(device.Bytes(tokens), d.sample.Tokens, 0))
	return tokens
}

// next draws the token after a text, from one pass over all of it.
func (d *Draft) next(t *testing.T, text []int32, source Source) int32 {
	d.device.Write(d.sample.Tokens, 0, device.Bytes(text))
	d.model.Forward([]device.Sequence{{Count: len(text), Blocks: []int32{0}}})
	d.model.Logits([]int32{int32(len(text) - 1)}, d.sample.Logits.Buffer, 0)
	return d.redraw(t, 0, len(text), source)
}

// redraw draws a position's token from a row of the logits.
func (d *Draft) redraw(t *testing.T, row int32, position int, source Source) int32 {
	draw := device.Draw{Row: row, Slot: testRows - 1}
	draw.Filter, draw.Noise = source.DraftDraw(position)
	d.device.Sample(device.Sample{Logits: d.sample.Logits, Tokens: d.sample.Tokens, Draws: []device.Draw{draw}})
	return d.tokens(t)[testRows-1]
}

func TestRaggedDraftsEqualDrawsOneByOne(t *testing.T) {
	d := openDraft(t)
	texts := [][]int32{{5, 6, 7}, {80, 81, 82, 83, 84}, {200}}
	lengths := []int{2, 0, 5} // the second only catches up
	const stretch = 16
	rows := make([][]int32, len(texts))
	for i, text := range texts {
		rows[i] = make([]int32, lengths[i])
		d.device.Write(d.sample.Tokens, int64(4*stretch*i), device.Bytes(text))
		d.Add(Job{
			Sequence: device.Sequence{Count: len(text), Slot: stretch * i, Blocks: []int32{int32(i)}},
			Rows:     rows[i], Source: noisy(i),
		})
	}
	d.Propose()
	tokens := d.tokens(t)

	for i, text := range texts {
		for n, row := range rows[i] {
			position := len(text) + n
			if got, want := d.redraw(t, row, position, noisy(i)), tokens[stretch*i+position]; got != want {
				t.Errorf("draft %d of job %d is %d, and its row of logits gives %d", n, i, want, got)
			}
		}
	}
	for i, text := range texts {
		for range lengths[i] {
			text = append(text, d.next(t, text, noisy(i)))
		}
		if got := tokens[stretch*i:][:len(text)]; !slices.Equal(got, text) {
			t.Errorf("job %d drafted %v, want %v", i, got, text)
		}
	}
}
