package proposer

import (
	"context"

	"hunch/internal/device"
	"hunch/internal/model"
)

func init() { Register(readFlash) }

// flashDesign is a DFlash or DSpark head.
type flashDesign struct{ config model.FlashConfig }

func readFlash(dir string, target Target) (Design, error) {
	if kind := model.HeadKind(dir); kind != "dflash" && kind != "dspark" {
		return nil, nil
	}
	config, err := model.ReadFlashConfig(dir, target.Config)
	return flashDesign{config}, err
}

func (d flashDesign) under(s Settings) model.FlashConfig {
	d.config.Quantize, d.config.WideKeys = s.quantize(), s.WideKeys
	return d.config
}

func (d flashDesign) Needs(dev device.Device, s Settings) Needs {
	c := d.under(s)
	return Needs{
		Footprint: c.Footprint(dev, s.Rows, s.Sequences), ObservedBytes: c.CacheShape(s.Cache).TokenBytes(),
		OnePass: true, RowTables: !c.Causal(), Longest: c.Longest(), Vocabulary: c.Vocabulary,
	}
}

func (d flashDesign) Load(
	ctx context.Context, dev device.Device, s Settings, weights model.Source, progress model.Progress,
) (Drafter, error) {
	c := d.under(s)
	m, err := model.LoadFlash(ctx, dev, c, weights, model.Options{MaxRows: s.Rows, Progress: progress}, s.Sequences)
	return &flash{device: dev, model: m, config: c, shape: c.CacheShape(s.Cache)}, err
}

// flash fills a block for each sequence in one pass. A block is as long as its draft needs.
type flash struct {
	device  device.Device
	model   *model.Flash
	config  model.FlashConfig
	shape   device.CacheShape
	binding Binding
	drawer  drawer

	sequences []device.Sequence
	ids, rows []int32
}

func (f *flash) Taps() model.Taps { return f.model.Taps() }

func (f *flash) Bind(b Binding) error {
	f.binding, f.drawer, b.Cache.CacheShape = b, newDrawer(f.device, b), f.shape
	return f.model.Bind(b.Cache, b.Blocks, b.Lent)
}

func (f *flash) Observe(sequences []device.Sequence, _ []int32) { f.model.Observe(sequences) }

func (f *flash) Propose(jobs []Job) {
	f.sequences, f.ids, f.rows = f.sequences[:0], f.ids[:0], f.rows[:0]
	for i := range jobs {
		block := jobs[i].Sequence
		block.Slot, block.Count = len(f.ids), f.config.FirstDraft()+jobs[i].Drafts
		f.sequences, f.ids = append(f.sequences, block), append(f.ids, jobs[i].Text.At(block.Start))
		for range block.Count - 1 {
			f.ids = append(f.ids, f.config.Mask)
		}
	}
	if f.config.Rank > 0 {
		f.drawInTurn(jobs)
		return
	}
	for i := range jobs {
		for n := range jobs[i].Drafts {
			f.addRow(i, n)
		}
	}
	f.model.Fill(f.sequences, f.ids, f.rows, f.binding.Logits.Buffer)
	f.drawer.drawAll(jobs)
}

// addRow asks for the logits of a job's draft n.
func (f *flash) addRow(job, n int) {
	f.rows = append(f.rows, int32(f.sequences[job].Slot+f.config.FirstDraft()+n))
}

// drawInTurn takes a round for each position, whose logits get a bias from the token before it.
func (f *flash) drawInTurn(jobs []Job) {
	for n := range f.config.Longest() {
		for i := range jobs {
			if n < jobs[i].Drafts {
				f.addRow(i, n)
			}
		}
	}
	f.model.Fill(f.sequences, f.ids, f.rows, f.binding.Logits.Buffer)
	for f.drawer.firstRow = 0; len(jobs) > 0; jobs = f.drawer.draw(jobs) {
		f.sequences = f.sequences[:0]
		for i := range jobs {
			f.sequences = append(f.sequences, jobs[i].Sequence)
		}
		f.model.Bias(f.sequences, f.binding.Slots, f.binding.Logits.Buffer, f.drawer.firstRow)
	}
}
