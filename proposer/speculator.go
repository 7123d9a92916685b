package proposer

import (
	"hunch/internal/device"
	"hunch/internal/model"
)

// Predictor continues the target's hidden states. An MLP speculator is one.
type Predictor interface {
	// Predict enqueues the logits of one draft for some sequences. Sequence i has row i of the states that it returns.
	Predict(p model.Prediction) (states device.Buffer)
}

// Speculator proposes from the target's hidden states. It reads them where the target's latest pass left them, so it
// runs before the next one, and costs nothing in a step without drafts.
type Speculator struct {
	drawer
	predictor Predictor
	hidden    device.Buffer

	jobs        []Job
	rows, slots []int32
}

// NewSpeculator returns a proposer for the target that has the hidden states and is bound to tokens.
func NewSpeculator(dev device.Device, p Predictor, hidden, tokens device.Buffer, logits device.Logits) *Speculator {
	return &Speculator{drawer: newDrawer(dev, tokens, logits), predictor: p, hidden: hidden}
}

// Add puts a job in the next Propose. It reads one token, and has at least one draft.
func (s *Speculator) Add(job Job) { s.jobs = append(s.jobs, job) }

// Propose enqueues one stage for each token of the longest draft, and forgets the jobs.
func (s *Speculator) Propose() {
	s.firstRow = 0
	p := model.Prediction{States: s.hidden, Tokens: s.sample.Tokens, Logits: s.sample.Logits.Buffer}
	for ; len(s.jobs) > 0; p.Stage++ {
		s.plan()
		p.Rows, p.Slots, p.First = s.rows, s.slots, s.firstRow
		p.States = s.predictor.Predict(p)
		s.draw()
	}
}

// plan lists the work of one stage, and leaves in jobs what remains after it.
func (s *Speculator) plan() {
	s.rows, s.slots = s.rows[:0], s.slots[:0]
	remaining := s.jobs[:0]
	for i, job := range s.jobs {
		s.rows, s.slots = append(s.rows, job.State), append(s.slots, int32(job.Slot))
		job.State = int32(i)
		if s.add(&job); len(job.Rows) > 0 {
			remaining = append(remaining, job)
		}
	}
	clear(s.jobs[len(remaining):])
	s.jobs = remaining
}
