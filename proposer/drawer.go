package proposer

import (
	"hunch/internal/device"
	"hunch/sampler"
)

// drawer draws one draft for each of some jobs, round after round. Every draft of a step keeps its row of logits,
// because rejection sampling needs the distribution that it came from.
type drawer struct {
	device   device.Device
	adjuster *sampler.Adjuster
	sample   device.Sample
	// firstRow is where the logits of the current round begin.
	firstRow int
}

func newDrawer(dev device.Device, b Binding) drawer {
	return drawer{
		device: dev, adjuster: sampler.NewAdjuster(dev, b.Slots, b.Logits),
		sample: device.Sample{Logits: b.Logits, Tokens: b.Slots},
	}
}

// draw ends a round whose logits have been enqueued: a row for each job that wants a draft, in order. It returns the
// jobs that want more, each changed into the job of reading its latest draft.
func (d *drawer) draw(jobs []Job) (remaining []Job) {
	remaining, d.sample.Draws = jobs[:0], d.sample.Draws[:0]
	for i := range jobs {
		if job := &jobs[i]; job.Drafts > 0 {
			if d.add(job, job.Start+job.Count-job.Text.Len()); job.Drafts > 0 {
				remaining = append(remaining, *job)
			}
		}
	}
	d.flush()
	return remaining
}

// drawAll draws every draft in one round, from logits that have a row for each, job after job. So no draft's penalties
// count the drafts before it.
func (d *drawer) drawAll(jobs []Job) {
	d.firstRow, d.sample.Draws = 0, d.sample.Draws[:0]
	for i := range jobs {
		for jobs[i].Drafts > 0 {
			d.add(&jobs[i], 0)
		}
	}
	d.flush()
}

func (d *drawer) flush() {
	if d.adjuster.Flush(); len(d.sample.Draws) > 0 {
		d.device.Sample(d.sample)
	}
	d.firstRow += len(d.sample.Draws)
}

// add takes a job's next draft, when so many of those before it are in their slots.
func (d *drawer) add(job *Job, ready int) {
	position, slot, row := job.Start+job.Count, job.Slot+job.Count, d.firstRow+len(d.sample.Draws)
	drawn := position - job.Text.Len()
	draw := device.Draw{Row: int32(row), Slot: int32(slot)}
	draw.Filter, draw.Noise = job.Source.DraftDraw(position)
	if job.RatingSlot != 0 {
		draw.RatingSlot = int32(job.RatingSlot + drawn)
	}
	d.sample.Draws = append(d.sample.Draws, draw)
	// A draft under the request's own penalties and bans is likelier to pass.
	d.adjuster.Add(job.Source, job.Text, sampler.Rows{First: row, Count: 1, DraftSlot: slot - drawn, Drafts: ready})

	job.LogitRows[drawn] = draw.Row
	job.Start, job.Count, job.Slot, job.Drafts = position, 1, slot, job.Drafts-1
}
