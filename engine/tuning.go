package engine

import (
	"cmp"
	"fmt"
	"time"

	"hunch/engine/internal/governor"
)

// Tuning holds the settings that can change while an engine is open, so that they can be compared without loading the
// models again. A zero field stands for the value that the engine was opened with.
type Tuning struct {
	// Policy is as in [Speculation]. "adaptive" needs an engine that was opened with it, and keeps what it has learned.
	// For "fixed" on such an engine, see [Speculation.RoomForFixed].
	Policy string
	// MaxNumSeqs is at most [Options.MaxNumSeqs]. Requests that are running go on.
	MaxNumSeqs int
}

// Tune replaces the tuning from the next step. [Info] goes on describing the engine as it was opened.
func (e *Engine) Tune(t Tuning) error {
	opened := e.options
	t.Policy, t.MaxNumSeqs = cmp.Or(t.Policy, opened.Speculation.Policy), cmp.Or(t.MaxNumSeqs, opened.MaxNumSeqs)
	switch {
	case t.Policy != "fixed" && t.Policy != opened.Speculation.Policy:
		return fmt.Errorf("the policy %q is not available: use fixed, or open the engine with adaptive", t.Policy)
	case t.MaxNumSeqs < 1 || t.MaxNumSeqs > opened.MaxNumSeqs:
		return fmt.Errorf("%d sequences at once: it must be from 1 to --max-num-seqs, %d",
			t.MaxNumSeqs, opened.MaxNumSeqs)
	}
	e.mailbox.tuning.Store(&t)
	return nil
}

// ResetPrefixCache empties the prefix cache and forgets earlier replies: no request that starts later reuses what has
// been computed so far. Running requests go on undisturbed.
func (e *Engine) ResetPrefixCache() { e.mailbox.resetPrefixes.Store(true) }

// tune comes between receiving requests and scheduling them, so they meet what was set before they were submitted.
func (l *loop) tune() {
	if l.mailbox.resetPrefixes.Swap(false) {
		l.scheduler.ForgetPrefixes()
		l.speculation.forget()
	}
	t := l.mailbox.tuning.Swap(nil)
	if t == nil {
		return
	}
	l.scheduler.SetSequences(t.MaxNumSeqs)
	if l.speculation.policy = l.speculation.opened; t.Policy == "fixed" {
		l.speculation.policy = &governor.Fixed{}
	}
}

// StepReport describes one step of the engine, for [Options.OnStep].
type StepReport struct {
	Start time.Time
	// Propose, Score and Verify are as in [StepTimes]. Host is the rest of the step's wall time, up to the report.
	Propose, Score, Verify, Host time.Duration
	// Requests had Rows in the target's pass, prompts and drafts included.
	Requests, Rows int
	// Emitted tokens reached an output. Drafted and Accepted are counted as in [SpeculationStats].
	Drafted, Accepted, Emitted int
}

func (l *loop) describeStep(parts []part) StepReport {
	r := StepReport{
		Start: l.began, Propose: l.took.Propose, Score: l.took.Score, Verify: l.took.Verify, Requests: len(parts),
	}
	for i := range parts {
		p, d := &parts[i], parts[i].delivered
		r.Rows += p.Target.Count + p.Drafts
		r.Drafted, r.Accepted, r.Emitted = r.Drafted+d.Drafted, r.Accepted+d.Accepted, r.Emitted+d.Tokens
	}
	r.Host = max(time.Since(l.began)-l.took.total(), 0)
	return r
}
