// Package scorer runs the target model: one pass over every sequence's new tokens and drafts. It is a part of package
// engine, and free to change.
package scorer

import (
	"hunch/internal/device"
	"hunch/internal/model"
)

// Scorer collects the sequences of a step and scores them together. A prefill chunk, a decode and a verification
// differ only in how many of their rows need logits: none or one, one, and all.
type Scorer struct {
	model  *model.Model
	logits device.Buffer

	sequences []device.Sequence
	rows      int
	scored    []int32 // the rows of the pass that reach the head
}

// New returns a scorer that fills logits, which is F32 [scored rows of a step, vocabulary].
func New(target *model.Model, logits device.Buffer) *Scorer {
	return &Scorer{model: target, logits: logits}
}

// Add puts a sequence in the next pass. Its last scored tokens get logits, in the rows from the one returned.
func (s *Scorer) Add(sequence device.Sequence, scored int) (firstRow int) {
	if len(s.sequences) == 0 {
		s.scored = s.scored[:0]
	}
	firstRow = len(s.scored)
	s.sequences = append(s.sequences, sequence)
	s.rows += sequence.Count
	for row := s.rows - scored; row < s.rows; row++ {
		s.scored = append(s.scored, int32(row))
	}
	return firstRow
}

// Score enqueues the pass over the sequences that were added, and forgets them.
func (s *Scorer) Score() {
	s.model.Forward(s.sequences)
	s.Logits(s.scored)
	s.sequences, s.rows = s.sequences[:0], 0
}

// PassRow is the row of the latest pass, and so of the target's hidden states, that a row of logits came from.
func (s *Scorer) PassRow(logitRow int) int32 { return s.scored[logitRow] }

// Restore enqueues the logits of the latest Score again, after they were changed. That is cheaper than keeping a copy.
func (s *Scorer) Restore() { s.Logits(s.scored) }

// Logits enqueues the head for any rows of the latest pass, into the first rows of the logits.
func (s *Scorer) Logits(rows []int32) { s.model.Logits(rows, s.logits, 0) }
