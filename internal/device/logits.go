package device

import "fmt"

// Banned is the logit of a token that must not be drawn. It is finite, so that the row stays valid, and it has no
// probability at any temperature below 1e20.
const Banned = -1e30

// Adjust applies biases, penalties and bans to rows of logits, in place. A logit that is not finite stays so.
type Adjust struct {
	Logits Logits
	Tokens Buffer // int32
	// Runs have no row in common.
	Runs []AdjustRun
}

// AdjustRun is consecutive rows of one sequence. Its drafts are read on the device, and count as output: row i of the
// run comes after the first Drafts + i of them. Drafts that are not drawable ids are ignored.
//
// With n the number of times that an id is in the output, each logit goes through these steps:
//
//  1. Its edit's Bias is added.
//  2. If n > 0 or it is InPrompt, it is divided by Repetition if positive, and else multiplied by it.
//  3. If n > 0, Presence + n × Frequency is subtracted.
//  4. It becomes Banned if it is below that, or its edit bans it, or Only is set and it has no edit.
type AdjustRun struct {
	Row, Rows         int32
	DraftSlot, Drafts int32
	// Repetition is above 0, and 1 changes nothing.
	Repetition, Presence, Frequency float32
	Only                            bool
	// Edits have distinct drawable ids, in any order.
	Edits []Edit
}

// Edit is what the host knows of one id.
type Edit struct {
	ID    int32
	Bias  float32
	Count int32 // in the output, without the drafts
	// BannedRows is the number of the run's first rows in which the id is banned.
	BannedRows uint16
	InPrompt   bool
}

// Check reports whether the run lies within logits that have the given rows and drawable ids, and tokens that have
// the given slots.
func (r AdjustRun) Check(rows, drawable, slots int) error {
	drafts := int(r.Drafts) + int(r.Rows) - 1
	if r.Row < 0 || r.Rows < 1 || int(r.Row)+int(r.Rows) > rows || r.Drafts < 0 || r.DraftSlot < 0 ||
		int(r.DraftSlot)+drafts > slots || !(r.Repetition > 0) || len(r.Edits) > drawable {
		return fmt.Errorf("a run of %d rows from %d, with %d drafts from slot %d, %d edits and a repetition penalty of "+
			"%v, does not fit %d rows and %d slots", r.Rows, r.Row, drafts, r.DraftSlot, len(r.Edits), r.Repetition, rows, slots)
	}
	for _, e := range r.Edits {
		if e.ID < 0 || int(e.ID) >= drawable {
			return fmt.Errorf("an edit of id %d is outside %d drawable ids", e.ID, drawable)
		}
	}
	return nil
}

// Mask makes Banned the logits of the ids that their row does not allow. A logit that is not finite stays so.
type Mask struct {
	Logits Logits
	// Rows are distinct.
	Rows []MaskRow
}

// MaskRow allows the ids for which bit id%32 of Allowed[id/32] is set. It has just the words for the drawable ids.
type MaskRow struct {
	Row     int32
	Allowed []uint32
}

// Check reports whether the rows fit the logits.
func (op Mask) Check() error {
	if err := op.Logits.Check(); err != nil {
		return err
	}
	for _, r := range op.Rows {
		if r.Row < 0 || int(r.Row) >= op.Logits.Rows() || len(r.Allowed) != (op.Logits.Drawable+31)/32 {
			return fmt.Errorf("a mask of %d words for row %d does not fit %d rows of %d drawable ids",
				len(r.Allowed), r.Row, op.Logits.Rows(), op.Logits.Drawable)
		}
	}
	return nil
}

// Rank reports log-probabilities: the log-softmax of a row's drawable logits, with no filter.
type Rank struct {
	Logits Logits
	Tokens Buffer // int32
	Rows   []RankRow
	// Out gets 1 + Top of Ranked for each of Rows, one row after another, from the element First on.
	Out   Buffer
	First int
}

// RankRow asks for the token in a slot, and then for the Top likeliest: by falling logit, and by rising id among
// equals. Top is at most the number of drawable ids.
type RankRow struct {
	Row, Slot, Top int32
}

// Ranked is one token of a row. It is {Invalid, 0, 0} for an id that is not drawable, and throughout a row with a NaN
// or an infinity.
type Ranked struct {
	ID int32
	// Rank is the token's place in the order of RankRow, from 1.
	Rank    int32
	Logprob float32
}

// RankedBytes is the size of a Ranked.
const RankedBytes = 12

// Check returns the number of elements that the operation writes, or why it does not fit its buffers.
func (op Rank) Check() (elements int, err error) {
	if err := op.Logits.Check(); err != nil {
		return 0, err
	}
	for _, r := range op.Rows {
		if r.Row < 0 || int(r.Row) >= op.Logits.Rows() || r.Slot < 0 || int64(r.Slot) >= op.Tokens.Bytes()/4 ||
			r.Top < 0 || int(r.Top) > op.Logits.Drawable {
			return 0, fmt.Errorf("ranking %+v is outside the logits or the tokens", r)
		}
		elements += 1 + int(r.Top)
	}
	if op.First < 0 || int64(op.First+elements)*RankedBytes > op.Out.Bytes() {
		return 0, fmt.Errorf("%d ranks from %d do not fit %d bytes", elements, op.First, op.Out.Bytes())
	}
	return elements, nil
}

// LogitBytes is the size of some rows of logits.
func LogitBytes(width, rows int) int64 { return 4 * int64(rows) * int64(width) }

// Check reports whether the logits have a buffer and drawable ids.
func (l Logits) Check() error {
	if l.Buffer == nil || l.Drawable < 1 || l.Drawable > l.Width {
		return fmt.Errorf("logits need a buffer, and 1 to %d drawable ids, not %d", l.Width, l.Drawable)
	}
	return nil
}

// Rows is the number of rows that the buffer holds.
func (l Logits) Rows() int { return int(l.Buffer.Bytes() / 4 / int64(l.Width)) }
