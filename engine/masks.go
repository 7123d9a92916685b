package engine

import (
	"slices"
	"sync"

	"hunch/internal/device"
	"hunch/internal/grammar"
	"hunch/sampler"
)

// masker holds the masks of a step's scored rows. It has no memory until a request has a format.
type masker struct {
	// masks are by the row of logits.
	masks []grammar.Mask
	rows  []device.MaskRow
}

// masked reports whether a part has rows that are held to a format.
func (p *part) masked() bool { return p.Yields && p.constraint != nil }

// lacksMasks reports, after mask, whether a part's grammar was not ready. What it yields is dropped, and the next step
// reads its last token again.
func (p *part) lacksMasks() bool { return p.masked() && len(p.masks) == 0 && !p.ended() }

// peekDrafts starts to fetch drafts that the masks depend on and the host does not know.
func (l *loop) peekDrafts(parts []part) {
	for i := range parts {
		if p := &parts[i]; p.masked() && p.ByDrafter() {
			l.slots.Peek()
			return
		}
	}
}

// mask returns the masks of the runs that have a format. It follows the enqueueing of the target's pass, and so makes
// them while that runs, on as many cores as there are.
func (l *loop) mask(parts []part, runs []sampler.Run) ([]device.MaskRow, error) {
	if err := l.slots.AwaitPeek(); err != nil {
		return nil, err
	}
	m := &l.masker
	var workers sync.WaitGroup
	for i := range parts {
		p := &parts[i]
		if p.masked() {
			p.masks, p.firstLogitRow = m.reserve(p, runs[0].Row), runs[0].Row
			drafts := l.slots.Host()[p.draftSlot:][:p.Drafts]
			workers.Go(func() { p.fillMasks(drafts) })
		}
		if p.Yields {
			runs = runs[1:]
		}
	}
	workers.Wait()

	m.rows = m.rows[:0]
	for i := range parts {
		for n, mask := range parts[i].masks {
			m.rows = append(m.rows, device.MaskRow{Row: int32(parts[i].firstLogitRow + n), Allowed: mask})
		}
	}
	return m.rows, nil
}

func (m *masker) reserve(p *part, row int) []grammar.Mask {
	for len(m.masks) <= row+p.Drafts {
		m.masks = append(m.masks, p.job.constraint.Grammars.Vocabulary().NewMask())
	}
	return slices.Clip(m.masks[row:][:p.Drafts+1])
}

// fillMasks leaves only the masks that can count.
func (p *part) fillMasks(drafts []int32) {
	defer p.contain()
	filled, err := p.constraint.Masks(drafts, p.masks)
	if p.masks = p.masks[:filled]; err != nil {
		p.failure = formatError(err)
	}
}
