package proposer

import (
	"slices"

	"hunch/internal/device"
)

// drawer draws one draft for each of some jobs, round after round. Every draft of a step keeps its row of logits,
// because rejection sampling needs the distribution that it came from.
type drawer struct {
	device device.Device
	sample device.Sample
	adjust device.Adjust
	// firstRow is where the logits of the current round begin.
	firstRow int
}

func newDrawer(dev device.Device, tokens device.Buffer, logits device.Logits) drawer {
	return drawer{
		device: dev,
		sample: device.Sample{Logits: logits, Tokens: tokens}, adjust: device.Adjust{Logits: logits, Tokens: tokens},
	}
}

// add gives a job the round's next row of logits, and turns it into the job of reading that draft.
func (d *drawer) add(job *Job) {
	position, slot := job.Start+job.Count, job.Slot+job.Count
	draw := device.Draw{Row: int32(d.firstRow + len(d.sample.Draws)), Slot: int32(slot)}
	draw.Filter, draw.Noise = job.Source.DraftDraw(position)
	d.sample.Draws = append(d.sample.Draws, draw)
	// A draft under the request's own penalties and bans is likelier to pass. Any draft would be correct, so those
	// that name an id which this model lacks are left out.
	if run, needed := job.Source.Adjustment(position, 1); needed && !slices.ContainsFunc(run.Edits, d.lacks) {
		run.Row, run.DraftSlot, run.Drafts = draw.Row, int32(slot-job.drawn), int32(job.drawn)
		d.adjust.Runs = append(d.adjust.Runs, run)
	}

	job.Rows[0], job.drawn = draw.Row, job.drawn+1
	job.Start, job.Count, job.Slot, job.Rows = position, 1, slot, job.Rows[1:]
}

func (d *drawer) lacks(e device.Edit) bool { return int(e.ID) >= d.sample.Logits.Drawable }

// draw ends a round whose logits have been enqueued.
func (d *drawer) draw() {
	if len(d.adjust.Runs) > 0 {
		d.device.Adjust(d.adjust)
	}
	d.device.Sample(d.sample)
	d.firstRow += len(d.sample.Draws)
	d.sample.Draws, d.adjust.Runs = d.sample.Draws[:0], d.adjust.Runs[:0]
}
