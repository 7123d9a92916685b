package proposer

import (
	"hunch/internal/device"
	"hunch/internal/model"
)

// Source says how the draft at a position of a sequence is drawn.
type Source interface {
	DraftDraw(position int) (device.Filter, device.Noise)
	Adjustment(position, rows int) (run device.AdjustRun, needed bool)
}

// Job is one sequence's work for a [Draft] or a [Speculator].
type Job struct {
	// Sequence is the known tokens that the draft model reads first. Drafts go to the slots that follow them, and its
	// Blocks cover all drafts but the last.
	device.Sequence
	// Rows has an element for each draft, and none if the model only catches up. Each gets the row of the logits that
	// its draft is drawn from.
	Rows   []int32
	Source Source
	// State is, for a speculator, the row of the target's latest pass that yielded the last known token.
	State int32
	// drawn counts the drafts so far.
	drawn int
}

// Draft proposes with a small model. Its drafts stay on the device: each pass reads what the one before drew, and the
// host waits for none of them.
type Draft struct {
	drawer
	model *model.Model

	jobs      []Job
	sequences []device.Sequence
	lastRows  []int32
}

// NewDraft returns a proposer for a model that is bound to tokens.
func NewDraft(dev device.Device, m *model.Model, tokens device.Buffer, logits device.Logits) *Draft {
	return &Draft{drawer: newDrawer(dev, tokens, logits), model: m}
}

// Add puts a job in the next Propose.
func (d *Draft) Add(job Job) { d.jobs = append(d.jobs, job) }

// Propose enqueues one pass for each token of the longest draft, and forgets the jobs.
func (d *Draft) Propose() {
	for d.firstRow = 0; len(d.jobs) > 0; {
		d.plan()
		d.model.Forward(d.sequences)
		if len(d.lastRows) > 0 {
			d.model.Logits(d.lastRows, d.sample.Logits.Buffer, d.firstRow)
			d.draw()
		}
	}
}

// plan lists the work of one pass, and leaves in jobs what remains after it.
func (d *Draft) plan() {
	d.sequences, d.lastRows = d.sequences[:0], d.lastRows[:0]
	remaining, rows := d.jobs[:0], 0
	for _, job := range d.jobs {
		d.sequences = append(d.sequences, job.Sequence)
		rows += job.Count
		if len(job.Rows) == 0 {
			continue
		}
		d.lastRows = append(d.lastRows, int32(rows-1))
		if d.add(&job); len(job.Rows) > 0 {
			remaining = append(remaining, job)
		}
	}
	clear(d.jobs[len(remaining):])
	d.jobs = remaining
}
