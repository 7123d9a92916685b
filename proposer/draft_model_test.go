package proposer

import (
	"slices"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/model/modeltest"
	"hunch/internal/tokens"
	"hunch/sampler"
)

const (
	testRows   = 64 // also the tokens of a block
	testBlocks = 3
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDraft(t *testing.T) *draftModel {
	dir, dev := modeltest.Write(t, "llama", modeltest.Options{}), modeltest.OpenDevice(t)
	design, err := Read(dir, Target{})
	check(t, err)
	settings := Settings{Rows: testRows, Sequences: testBlocks, Cache: device.F16}
	needs := design.Needs(dev, settings)
	check(t, dev.Reserve(needs.Limits.Union(device.Limits{Blocks: testBlocks, LogitRows: testRows})))
	d, err := design.Load(t.Context(), dev, settings, model.Checkpoint(dir), nil)
	check(t, err)
	alloc := func(bytes int64) device.Buffer {
		buffer, err := dev.Alloc(bytes)
		check(t, err)
		dev.Write(buffer, 0, make([]byte, bytes))
		return buffer
	}
	width, blockBytes := needs.Vocabulary, testRows*needs.TokenBytes
	check(t, d.Bind(Binding{
		Slots: alloc(4 * testRows), Blocks: testBlocks,
		Logits: device.Logits{Buffer: alloc(device.LogitBytes(width, testRows)), Width: width, Drawable: width},
		Cache:  device.Cache{Arena: alloc(testBlocks * blockBytes), BlockBytes: blockBytes, BlockTokens: testRows},
	}))
	return d.(*draftModel)
}

func (d *draftModel) slots(t *testing.T) []int32 {
	ids := make([]int32, testRows)
	check(t, d.device.Read(device.Bytes(ids), d.drawer.sample.Tokens, 0))
	return ids
}

// next draws the token after a text, from one pass over all of it.
func (d *draftModel) next(t *testing.T, text []int32, source *sampler.Source) int32 {
	d.device.Write(d.drawer.sample.Tokens, 0, device.Bytes(text))
	d.model.Forward([]device.Sequence{{Count: len(text), Blocks: []int32{0}}})
	d.model.Logits([]int32{int32(len(text) - 1)}, d.drawer.sample.Logits.Buffer, 0)
	return d.redraw(t, 0, len(text), source)
}

// redraw draws a position's token from a row of the logits.
func (d *draftModel) redraw(t *testing.T, row int32, position int, source *sampler.Source) int32 {
	draw := device.Draw{Row: row, Slot: testRows - 1}
	draw.Filter, draw.Noise = source.DraftDraw(position)
	op := d.drawer.sample
	op.Draws = []device.Draw{draw}
	d.device.Sample(op)
	return d.slots(t)[testRows-1]
}

func TestRaggedDraftsEqualDrawsOneByOne(t *testing.T) {
	d := openDraft(t)
	texts := [][]int32{{5, 6, 7}, {80, 81, 82, 83, 84}, {200}}
	lengths := []int{2, 0, 5} // the second only catches up
	const stretch = 16
	rules, err := sampler.NewRules(sampler.Settings{Temperature: 1, TopP: 1}, sampler.Adjustments{Repetition: 1})
	check(t, err)
	noisy := func(i int) *sampler.Source { return new(rules.Source(sampler.Seed{Choice: i})) }
	var jobs []Job
	rows := make([][]int32, len(texts))
	for i, text := range texts {
		rows[i] = make([]int32, lengths[i])
		d.device.Write(d.drawer.sample.Tokens, int64(4*stretch*i), device.Bytes(text))
		jobs = append(jobs, Job{
			Sequence: device.Sequence{Count: len(text), Slot: stretch * i, Blocks: []int32{int32(i)}},
			Text:     tokens.Text{Prompt: text}, Drafts: lengths[i], LogitRows: rows[i], Source: noisy(i),
		})
	}
	d.Propose(jobs)
	slots := d.slots(t)

	for i, text := range texts {
		for n, row := range rows[i] {
			position := len(text) + n
			if got, want := d.redraw(t, row, position, noisy(i)), slots[stretch*i+position]; got != want {
				t.Errorf("draft %d of job %d is %d, and its row of logits gives %d", n, i, want, got)
			}
		}
	}
	for i, text := range texts {
		for range lengths[i] {
			text = append(text, d.next(t, text, noisy(i)))
		}
		if got := slots[stretch*i:][:len(text)]; !slices.Equal(got, text) {
			t.Errorf("job %d drafted %v, want %v", i, got, text)
		}
	}
}
