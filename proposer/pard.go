package proposer

import (
	"context"
	"fmt"

	"hunch/internal/device"
	"hunch/internal/model"
)

func init() { Register(readPard) }

// pardDesign is a draft model that has been trained to predict past masks (PARD).
type pardDesign struct {
	Design
	mask int32
}

func readPard(dir string, target Target) (Design, error) {
	mask, found, err := model.ReadMask(dir)
	if !found {
		return nil, err
	}
	design, err := readDraftModel(dir, target)
	return pardDesign{design, mask}, err
}

func (d pardDesign) Needs(dev device.Device, s Settings) Needs {
	needs := d.Design.Needs(dev, s)
	needs.OnePass = true
	needs.Activations += 4 * int64(s.Rows)
	return needs
}

func (d pardDesign) Load(
	ctx context.Context, dev device.Device, s Settings, weights model.Source, progress model.Progress,
) (Drafter, error) {
	plain, err := d.Design.Load(ctx, dev, s, weights, progress)
	if err != nil {
		return nil, err
	}
	p := &pard{draftModel: plain.(*draftModel), mask: d.mask}
	if p.tokens, err = dev.Alloc(4 * int64(s.Rows)); err != nil {
		return nil, fmt.Errorf("allocating the token buffer: %w", err)
	}
	return p, nil
}

// pard reads a mask for every draft but the first, in the same pass as the known tokens. The row of the last known
// token gives the first draft, and each mask's row the next.
type pard struct {
	*draftModel
	mask int32
	// tokens has the ids of the pass, which the host knows, masks and all.
	tokens device.Buffer
	ids    []int32
}

func (p *pard) Bind(b Binding) error { return p.bind(b, p.tokens) }

func (p *pard) Propose(jobs []Job) {
	p.sequences, p.lastRows, p.ids = p.sequences[:0], p.lastRows[:0], p.ids[:0]
	for i := range jobs {
		job, sequence := &jobs[i], jobs[i].Sequence
		sequence.Slot = len(p.ids)
		for n := range job.Count {
			p.ids = append(p.ids, job.Text.At(job.Start+n))
		}
		for n := range job.Drafts {
			if n > 0 {
				p.ids = append(p.ids, p.mask)
			}
			p.lastRows = append(p.lastRows, int32(len(p.ids)-1))
		}
		sequence.Count = len(p.ids) - sequence.Slot
		p.sequences = append(p.sequences, sequence)
	}
	p.device.Write(p.tokens, 0, device.Bytes(p.ids))
	p.model.Forward(p.sequences)
	p.model.Logits(p.lastRows, p.logits, 0)
	p.drawer.drawAll(jobs)
}
