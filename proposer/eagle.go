package proposer

import (
	"cmp"
	"context"
	"slices"

	"hunch/internal/device"
	"hunch/internal/model"
)

func init() { Register(readEagle) }

// eagleDesign is an EAGLE-3 head.
type eagleDesign struct{ config model.EagleConfig }

func readEagle(dir string, target Target) (Design, error) {
	if model.HeadKind(dir) != "eagle3" {
		return nil, nil
	}
	config, err := model.ReadEagleConfig(dir, target.Config)
	return eagleDesign{config}, err
}

func (d eagleDesign) under(s Settings) model.EagleConfig {
	d.config.Quantize, d.config.WideKeys = s.quantize(), s.WideKeys
	return d.config
}

// Needs sets no Context: heads declare the length that they were trained on, and their makers run them past it.
func (d eagleDesign) Needs(dev device.Device, s Settings) Needs {
	c := d.under(s)
	return Needs{
		Footprint: c.Footprint(dev, s.Rows, s.Sequences), ObservedBytes: c.CacheShape(s.Cache).TokenBytes(),
		ReadsState: true, Vocabulary: c.Vocabulary,
	}
}

func (d eagleDesign) Load(
	ctx context.Context, dev device.Device, s Settings, weights model.Source, progress model.Progress,
) (Drafter, error) {
	c := d.under(s)
	m, err := model.LoadEagle(ctx, dev, c, weights, model.Options{MaxRows: s.Rows, Progress: progress}, s.Sequences)
	return &eagle{device: dev, model: m, shape: c.CacheShape(s.Cache)}, err
}

// eagle takes one pass for each token of the longest draft, with a row for each sequence.
type eagle struct {
	device device.Device
	model  *model.Eagle
	shape  device.CacheShape
	logits device.Buffer
	drawer drawer

	sequences []device.Sequence
	states    []int32
}

func (e *eagle) Taps() model.Taps { return e.model.Taps() }

func (e *eagle) Bind(b Binding) error {
	e.logits, e.drawer, b.Cache.CacheShape = b.Logits.Buffer, newDrawer(e.device, b), e.shape
	return e.model.Bind(b.Cache, b.Blocks, b.Slots, b.Lent)
}

func (e *eagle) Observe(sequences []device.Sequence, next []int32) { e.model.Observe(sequences, next) }

func (e *eagle) Propose(jobs []Job) {
	// With the longest drafts first, a sequence keeps its row from pass to pass.
	slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(b.Drafts, a.Drafts) })
	e.states = e.states[:0]
	for i := range jobs {
		e.states = append(e.states, jobs[i].State)
	}
	e.model.Resume(e.states)
	for e.drawer.firstRow = 0; len(jobs) > 0; jobs = e.drawer.draw(jobs) {
		e.sequences = e.sequences[:0]
		for i := range jobs {
			// A token is read at the position of the state before it.
			sequence := jobs[i].Sequence
			sequence.Start--
			e.sequences = append(e.sequences, sequence)
		}
		e.model.Draft(e.sequences, e.logits, e.drawer.firstRow)
	}
}
