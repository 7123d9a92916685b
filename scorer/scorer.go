// Package scorer runs the target model, in one pass over every sequence's new tokens and drafts, and holds all that
// reads its logits: log-probabilities and perplexity. It is a part of package engine, and free to change.
package scorer

import (
	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/tokens"
)

// Scorer collects the sequences of a step and scores them together. A prefill chunk, a decode and a verification
// differ only in how many of their rows need logits: none or one, one, and all.
type Scorer struct {
	device device.Device
	model  *model.Model
	slots  *tokens.Slots
	logits device.Logits

	sequences []device.Sequence
	rows      int
	scored    []int32 // the rows of the pass that reach the head
	ranker    ranker
}

// New returns a scorer for a target that is bound to the slots. ranks is where the device leaves log-probabilities.
func New(
	dev device.Device, target *model.Model, slots *tokens.Slots, logits device.Logits, ranks device.Buffer,
) *Scorer {
	s := &Scorer{device: dev, model: target, slots: slots, logits: logits}
	s.ranker.op = device.Rank{Logits: logits, Tokens: slots.Buffer, Out: ranks}
	return s
}

// Begin starts a pass.
func (s *Scorer) Begin() {
	s.sequences, s.rows, s.scored, s.ranker.wishes = s.sequences[:0], 0, s.scored[:0], s.ranker.wishes[:0]
}

// Add puts a sequence in the pass, from the row passRow. Its last scored tokens get logits, from the row logitRow.
func (s *Scorer) Add(sequence device.Sequence, scored int) (passRow, logitRow int) {
	passRow, logitRow = s.rows, len(s.scored)
	s.sequences = append(s.sequences, sequence)
	s.rows += sequence.Count
	for row := s.rows - scored; row < s.rows; row++ {
		s.scored = append(s.scored, int32(row))
	}
	return passRow, logitRow
}

// Score enqueues the pass.
func (s *Scorer) Score() {
	s.model.Forward(s.sequences)
	s.head(s.scored)
}

// head enqueues the logits of any rows of the pass, into the first rows of the logits.
func (s *Scorer) head(rows []int32) { s.model.Logits(rows, s.logits.Buffer, 0) }

// LogitRows is the most rows that a pass can score.
func (s *Scorer) LogitRows() int { return s.logits.Rows() }
