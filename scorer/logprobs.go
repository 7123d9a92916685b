package scorer

import (
	"slices"

	"hunch/internal/device"
)

// Wish asks for the log-probabilities of Count tokens, in the slots from Slot, each with its Top alternatives. They
// follow the rows from Row: of the logits, or of the pass if they are InPrompt. A pass ranks each row at most once.
type Wish struct {
	Row, Slot, Count, Top int
	InPrompt              bool
}

// Ticket stands for the answer to a wish. The zero value stands for no wish.
type Ticket int

// ranker has the device compute log-probabilities, so that logits never leave it.
type ranker struct {
	op     device.Rank
	wishes []placedWish
	// rows are those of the pass that wait for the head.
	rows []int32
	// used counts the elements of op.Out, and host is their copy.
	used int
	host []device.Ranked
}

type placedWish struct {
	Wish
	first int // element of the results
}

// Want adds a wish to the pass.
func (s *Scorer) Want(w Wish) Ticket {
	s.ranker.wishes = append(s.ranker.wishes, placedWish{Wish: w})
	return Ticket(len(s.ranker.wishes))
}

// Rank enqueues all wishes. It follows sampling, and overwrites the logits. If those were adjusted, it computes them
// again, which is cheaper than keeping a copy.
func (s *Scorer) Rank(adjusted bool) {
	r := &s.ranker
	r.used, r.op.First = 0, 0
	if s.place(false); adjusted && r.used > 0 {
		s.head(s.scored)
	}
	s.flush()
	s.place(true)
	s.flush()
}

// place lists the rows of one kind of wish. A prompt goes through the head in slices of the logits that decoding has
// anyway.
func (s *Scorer) place(inPrompt bool) {
	r := &s.ranker
	for i := range r.wishes {
		w := &r.wishes[i]
		if w.InPrompt != inPrompt {
			continue
		}
		w.first = r.used
		for n := range w.Count {
			row := w.Row + n
			if inPrompt {
				if len(r.rows) == s.LogitRows() {
					s.flush()
				}
				row, r.rows = len(r.rows), append(r.rows, int32(row))
			}
			r.op.Rows = append(r.op.Rows, device.RankRow{Row: int32(row), Slot: int32(w.Slot + n), Top: int32(w.Top)})
			r.used += 1 + w.Top
		}
	}
}

func (s *Scorer) flush() {
	if r := &s.ranker; len(r.op.Rows) > 0 {
		s.head(r.rows)
		s.device.Rank(r.op)
		r.rows, r.op.Rows, r.op.First = r.rows[:0], r.op.Rows[:0], r.used
	}
}

// Download fetches what Rank enqueued, if anything.
func (s *Scorer) Download() error {
	r := &s.ranker
	if r.used == 0 {
		return nil
	}
	r.host = slices.Grow(r.host[:0], r.used)[:r.used]
	return s.device.Read(device.Bytes(r.host), r.op.Out, 0)
}

// Ranked answers a wish after Download: for each token, itself and then its alternatives. It is valid until the next
// Download.
func (s *Scorer) Ranked(t Ticket) []device.Ranked {
	if t == 0 {
		return nil
	}
	w := s.ranker.wishes[t-1]
	return s.ranker.host[w.first:][:w.Count*(1+w.Top)]
}
