package proposer

import (
	"slices"

	"hunch/internal/device"
	"hunch/internal/model"
)

// Source says how the draft at a position of a sequence is drawn.
type Source interface {
	DraftDraw(position int) (device.Filter, device.Noise)
	Adjustment(position, rows int) (run device.AdjustRun, needed bool)
}

// Job is one sequence's work for a [Draft].
type Job struct {
	// Sequence is the known tokens that the draft model reads first. Drafts go to the slots that follow them, and its
	// Blocks cover all drafts but the last.
	device.Sequence
	// Rows has an element for each draft, and none if the model only catches up. Each gets the row of the logits that
	// its draft is drawn from.
	Rows   []int32
	Source Source
	// drawn counts the drafts so far.
	drawn int
}

// Draft proposes with a small model. Its drafts stay on the device: each pass reads what the one before drew, and the
// host waits for none of them.
type Draft struct {
	device device.Device
	model  *model.Model
	sample device.Sample
	adjust device.Adjust

	jobs      []Job
	sequences []device.Sequence
	lastRows  []int32
}

// NewDraft returns a proposer for a model that is bound to tokens. Every draft of a step keeps its row of logits,
// because rejection sampling needs the distribution that it came from.
func NewDraft(dev device.Device, m *model.Model, tokens device.Buffer, logits device.Logits) *Draft {
	return &Draft{
		device: dev, model: m,
		sample: device.Sample{Logits: logits, Tokens: tokens}, adjust: device.Adjust{Logits: logits, Tokens: tokens},
	}
}

// Add puts a job in the next Propose.
func (d *Draft) Add(job Job) { d.jobs = append(d.jobs, job) }

// Propose enqueues one pass for each token of the longest draft, and forgets the jobs.
func (d *Draft) Propose() {
	for logitRows := 0; len(d.jobs) > 0; logitRows += len(d.lastRows) {
		d.plan(logitRows)
		d.model.Forward(d.sequences)
		if len(d.lastRows) > 0 {
			d.model.Logits(d.lastRows, d.sample.Logits.Buffer, logitRows)
			if len(d.adjust.Runs) > 0 {
				d.device.Adjust(d.adjust)
			}
			d.device.Sample(d.sample)
		}
	}
}

// plan lists the work of one pass, and leaves in jobs what remains after it.
func (d *Draft) plan(firstLogitRow int) {
	d.sequences, d.lastRows, d.sample.Draws = d.sequences[:0], d.lastRows[:0], d.sample.Draws[:0]
	d.adjust.Runs = d.adjust.Runs[:0]
	remaining, rows := d.jobs[:0], 0
	for _, job := range d.jobs {
		d.sequences = append(d.sequences, job.Sequence)
		rows += job.Count
		if len(job.Rows) == 0 {
			continue
		}
		position, slot := job.Start+job.Count, job.Slot+job.Count
		draw := device.Draw{Row: int32(firstLogitRow + len(d.lastRows)), Slot: int32(slot)}
		draw.Filter, draw.Noise = job.Source.DraftDraw(position)
		d.sample.Draws = append(d.sample.Draws, draw)
		d.lastRows = append(d.lastRows, int32(rows-1))
		// A draft under the request's own penalties and bans is likelier to pass. Any draft would be correct, so those
		// that name an id which this model lacks are left out.
		if run, needed := job.Source.Adjustment(position, 1); needed && !slices.ContainsFunc(run.Edits, d.lacks) {
			run.Row, run.DraftSlot, run.Drafts = draw.Row, int32(slot-job.drawn), int32(job.drawn)
			d.adjust.Runs = append(d.adjust.Runs, run)
		}

		job.Rows[0], job.drawn = draw.Row, job.drawn+1
		job.Start, job.Count, job.Slot, job.Rows = position, 1, slot, job.Rows[1:]
		if len(job.Rows) > 0 {
			remaining = append(remaining, job)
		}
	}
	clear(d.jobs[len(remaining):])
	d.jobs = remaining
}

func (d *Draft) lacks(e device.Edit) bool { return int(e.ID) >= d.sample.Logits.Drawable }
