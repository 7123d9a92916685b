package schedule

import "hunch/internal/device"

// Plan is the work of one step. It is the scheduler's: callers read it, and answer through [Scheduler.Grant] and
// [Scheduler.Advance].
type Plan struct {
	// Work has an element for each running sequence, in the order of the target's rows.
	Work []Work
	// Rows is the most drafts that the step still has room for.
	Rows int
	// Preempted sequences were sent back to the queue, because the others outgrew the cache.
	Preempted int
}

func (p *Plan) numberRows() {
	row := 0
	for i := range p.Work {
		w := &p.Work[i]
		w.firstRow, row = row, row+w.Target.Count+w.Drafts
	}
}

// Work is one sequence's part of a step.
type Work struct {
	*Sequence
	// Target is the known tokens that the target reads. Drafts drafted ones follow them.
	Target Span
	Drafts int
	// Yields is set if Target reaches the end of the text, so that the step adds to it. Decodes is set if besides the
	// prompt has been answered and nothing is being recomputed. Only such work can have drafts.
	Yields, Decodes bool
	// Unscored is the rows of Target whose following token, in the prompt, wants its log-probability.
	Unscored Span

	// Drafter is the known tokens that the drafter reads. Where it drafts, they end as Target does.
	Drafter Span
	// CatchUp is the number of those that it would not have had to read if it had drafted in the step before.
	CatchUp int
	// State is the row of the target's latest pass that yielded the last token, for a drafter that reads it.
	State int32
	// Lacks says why a wish got no drafts.
	Lacks Shortage

	// firstRow is where Target begins in the pass.
	firstRow int
}

// Span is Count tokens of a text, from the position Start.
type Span struct{ Start, Count int }

func (s Span) end() int { return s.Start + s.Count }

// ByDrafter reports whether the work has drafts that the drafter makes.
func (w *Work) ByDrafter() bool { return w.Drafts > 0 && w.Drafter.Count > 0 }

// TargetBatch is the work's part of the target's pass, drafts included, with its ids from a slot on.
func (w *Work) TargetBatch(slot int) device.Sequence {
	return device.Sequence{
		Start: w.Target.Start, Count: w.Target.Count + w.Drafts, Slot: slot, Blocks: w.target.blocks,
		Sliding: device.Table{Dropped: w.sliding.dropped, Blocks: w.sliding.blocks}, State: w.stateBatch(),
	}
}

// DrafterBatch is its part of the drafter's first pass. One that has no blocks of its own gets the target's.
func (w *Work) DrafterBatch(slot int) device.Sequence {
	blocks := w.draft.blocks
	if w.draft.blockTokens == 0 {
		blocks = w.target.blocks
	}
	return device.Sequence{Start: w.Drafter.Start, Count: w.Drafter.Count, Slot: slot, Blocks: blocks}
}

func newWork(seq *Sequence, rows int) Work {
	w := Work{Sequence: seq, Target: Span{seq.target.valid, min(seq.unread(), rows)}, State: seq.state}
	w.Yields = w.Target.Count == seq.unread()
	w.Decodes = len(seq.output) > 0 && seq.unread() == 1
	if p := seq.prompt; p.unscored > 0 {
		first := p.computeFrom(seq.length())
		w.Unscored = Span{first, max(min(w.Target.end()-first, p.unscored), 0)}
	}
	return w
}
