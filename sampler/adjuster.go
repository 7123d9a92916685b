package sampler

import (
	"hunch/internal/device"
	"hunch/internal/tokens"
)

// heldEdits is the number of edits, 4 MiB of them, from which an [Adjuster] hands its runs to the device.
const heldEdits = 1 << 18

// Adjuster applies biases, penalties and bans to rows of logits. It makes a run's edits anew from the rules and the
// text, while the device is busy with the pass, so a choice keeps no table of its own. Only committed tokens enter the
// edits: the device counts drafts by itself, and rejected ones leave no trace.
type Adjuster struct {
	device device.Device
	op     device.Adjust
	// edits backs those of op.Runs. The run that is being made begins at first.
	edits []device.Edit
	first int
	// places[id] is id's element of edits, if that element is in the run and has the id. So it is never cleared.
	places []int32
	// changed is set if a run has been added since the last Flush.
	changed bool
}

// Rows are consecutive rows of logits of one sequence. The first follows its text and then Drafts of its drafts, whose
// ids begin at DraftSlot.
type Rows struct {
	First, Count, DraftSlot, Drafts int
}

func NewAdjuster(dev device.Device, slots device.Buffer, logits device.Logits) *Adjuster {
	op := device.Adjust{Tokens: slots, Logits: logits}
	return &Adjuster{device: dev, op: op, places: make([]int32, logits.Drawable)}
}

// Add puts rows in the next Flush, unless their source leaves logits as they are.
func (a *Adjuster) Add(source *Source, text tokens.Text, rows Rows) {
	r := source.rules
	banned := min(max(r.minTokens-len(text.Output)-rows.Drafts, 0), rows.Count)
	if !r.lasting && banned == 0 {
		return
	}
	if len(a.edits) >= heldEdits {
		a.enqueue()
	}
	run := r.run
	if run.Edits = a.list(r, text.Output, banned); run.Only && len(run.Edits) == 0 {
		return
	}
	run.Row, run.Rows = int32(rows.First), int32(rows.Count)
	run.DraftSlot, run.Drafts = int32(rows.DraftSlot), int32(rows.Drafts)
	a.op.Runs, a.changed = append(a.op.Runs, run), true
}

// list appends the edits of one run, whose first rows ban the end tokens, and returns them.
func (a *Adjuster) list(r *Rules, output []int32, bannedRows int) []device.Edit {
	a.first = len(a.edits)
	for _, fixed := range r.run.Edits {
		if e := a.edit(fixed.ID, true); e != nil {
			*e = fixed
		}
	}
	// Where only listed ids are allowed, no other may get an edit.
	open := !r.run.Only
	for _, id := range r.inPrompt {
		if e := a.edit(id, open); e != nil {
			e.InPrompt = true
		}
	}
	for i := 0; r.penalises && i < len(output); i++ {
		if e := a.edit(output[i], open); e != nil {
			e.Count++
		}
	}
	for i := 0; bannedRows > 0 && i < len(r.ends); i++ {
		if e := a.edit(r.ends[i], open); e != nil {
			e.BannedRows = uint16(bannedRows)
		}
	}
	return a.edits[a.first:]
}

// edit finds an id's edit in the run, and may add it. An id that these logits lack, as a drafter's may, has none.
func (a *Adjuster) edit(id int32, add bool) *device.Edit {
	if int(id) >= len(a.places) {
		return nil
	}
	if place := int(a.places[id]); a.first <= place && place < len(a.edits) && a.edits[place].ID == id {
		return &a.edits[place]
	}
	if !add {
		return nil
	}
	a.places[id], a.edits = int32(len(a.edits)), append(a.edits, device.Edit{ID: id})
	return &a.edits[len(a.edits)-1]
}

// Flush enqueues what is left, and reports whether any logits have been changed since the last Flush. All rows must
// have had their logits enqueued before they were added.
func (a *Adjuster) Flush() (changed bool) {
	a.enqueue()
	changed, a.changed = a.changed, false
	return changed
}

func (a *Adjuster) enqueue() {
	if len(a.op.Runs) > 0 {
		a.device.Adjust(a.op)
	}
	a.op.Runs, a.edits = a.op.Runs[:0], a.edits[:0]
}
