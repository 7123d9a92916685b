package proposer

import (
	"context"
	"fmt"

	"hunch/internal/device"
	"hunch/internal/model"
)

func init() { Register(readSpeculator) }

// speculatorDesign is an MLP speculator. It has no cache, so it costs nothing in a step without drafts.
type speculatorDesign struct{ config model.SpeculatorConfig }

// readSpeculator can hold only widths against the target's, because a speculator has no tokenizer.
func readSpeculator(dir string, target Target) (Design, error) {
	if !model.IsSpeculator(dir) {
		return nil, nil
	}
	config, err := model.ReadSpeculatorConfig(dir)
	if err == nil && config.Hidden != target.Config.Hidden {
		err = fmt.Errorf("its emb_dim is %d, and the hidden_size of --model is %d: choose the speculator that was "+
			"trained for this model", config.Hidden, target.Config.Hidden)
	}
	return speculatorDesign{config}, err
}

func (d speculatorDesign) Needs(dev device.Device, s Settings) Needs {
	c := d.config
	c.Quantize = s.quantize()
	footprint := model.Footprint{
		Limits: c.Limits(), Weights: c.WeightBytes(dev), Activations: c.ActivationBytes(dev.Info(), s.Sequences),
	}
	return Needs{Footprint: footprint, ReadsState: true, Longest: c.Stages, Vocabulary: c.Vocabulary}
}

func (d speculatorDesign) Load(
	ctx context.Context, dev device.Device, s Settings, weights model.Source, progress model.Progress,
) (Drafter, error) {
	d.config.Quantize = s.quantize()
	m, err := model.LoadSpeculator(ctx, dev, d.config, weights, model.Options{MaxRows: s.Sequences, Progress: progress})
	return &speculator{device: dev, model: m}, err
}

// speculator takes one stage for each token of the longest draft.
type speculator struct {
	device  device.Device
	model   *model.Speculator
	binding Binding
	drawer  drawer

	rows, slots []int32
}

func (s *speculator) Bind(b Binding) error {
	s.binding, s.drawer = b, newDrawer(s.device, b)
	return nil
}

func (s *speculator) Propose(jobs []Job) {
	p := model.Prediction{States: s.binding.States, Tokens: s.binding.Slots, Logits: s.binding.Logits.Buffer}
	for s.drawer.firstRow = 0; len(jobs) > 0; jobs = s.drawer.draw(jobs) {
		s.rows, s.slots = s.rows[:0], s.slots[:0]
		for i := range jobs {
			s.rows, s.slots = append(s.rows, jobs[i].State), append(s.slots, int32(jobs[i].Slot))
			jobs[i].State = int32(i) // its row of the states that this stage returns
		}
		p.Rows, p.Slots, p.First = s.rows, s.slots, s.drawer.firstRow
		p.States = s.model.Predict(p)
		p.Stage++
	}
}
