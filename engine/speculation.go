package engine

import (
	"slices"
	"time"

	"hunch/engine/internal/governor"
	"hunch/engine/internal/schedule"
	"hunch/proposer"
)

// indexedPerStep is the number of tokens from which no further text is indexed in a step. It takes some 50 ms, and
// matters only where many long prompts come from the prefix cache at once.
const indexedPerStep = 1 << 18

// speculation is the step's way to drafts. It joins the policy, which wishes, the scheduler, which grants, and the
// proposers, of which it knows only the two contracts.
type speculation struct {
	options   Speculation
	enabled   func() bool // the operator's switch, which an engine with no proposer lacks
	scheduler *schedule.Scheduler
	// policy is the one that the engine was opened with, or the fixed one.
	policy, opened governor.Policy
	drafter        proposer.Drafter  // nil if only copiers draft
	replies        *proposer.Replies // nil if none are remembered
	// logitRows[slot] is the row of the drafter's logits that a slot was drawn from. It is nil if there are none.
	logitRows []int32

	// These are the current step's.
	indexed    int
	candidates []governor.Candidate
	wishes     []schedule.Wish
	jobs       []proposer.Job
	results    []governor.Result
	copied     []int32
	drafts     []governor.Draft
	ratings    []float64
}

// draft is what is known of the drafts of a part that decodes.
type draft struct {
	match governor.Match
	// origin counts if there are drafts, and reason if there are none.
	origin    proposer.Origin
	reason    governor.Reason
	logitRows []int32
	// chosen is the length that the policy gave it, beyond which tokens are spare. If the policy wants ratings, rated
	// is the number of tokens that the drafter draws.
	chosen, rated int
	wantsRatings  bool
}

// choose settles the drafts' lengths, or at least their sum, before anything of the step is drawn.
func (s *speculation) choose(plan *schedule.Plan, parts []part) {
	step := governor.Step{Candidates: s.candidates[:0], Rows: plan.Rows}
	barred := s.barred(len(parts))
	s.indexed, s.wishes, s.jobs, s.results, s.ratings = 0, s.wishes[:0], s.jobs[:0], s.results[:0], s.ratings[:0]
	for i := range parts {
		if p := &parts[i]; p.Decodes {
			step.Candidates = append(step.Candidates, s.candidate(p, barred))
		} else {
			step.Prompts.Add(p.Target.Start, p.Target.Count)
		}
	}
	s.candidates, step.SpareBlocks = step.Candidates, s.scheduler.SpareBlocks()
	choices, drafterRows := s.policy.Choose(step)
	for i := range parts {
		p := &parts[i]
		if !p.Decodes {
			continue
		}
		c := choices[0]
		p.origin, p.reason, p.chosen, p.wantsRatings, choices = c.Origin, c.Reason, c.Length, c.Rated, choices[1:]
		if length := c.Length + c.Spare; length > 0 {
			wish := schedule.Wish{Work: p.Work, Drafts: length, FromDrafter: c.Origin == proposer.Model}
			s.wishes = append(s.wishes, wish)
		}
	}
	s.scheduler.Grant(s.wishes, drafterRows)
}

// barred says why nothing is drafted in a step of so many sequences, or is 0.
func (s *speculation) barred(running int) governor.Reason {
	switch crowd := s.options.DisableByBatchSize; {
	case s.options.enabled() && !s.enabled():
		return governor.Switch
	case crowd > 0 && running >= crowd:
		return governor.Load
	}
	return 0
}

func (s *speculation) candidate(p *part, barred governor.Reason) governor.Candidate {
	text := p.Text()
	c := governor.Candidate{History: &p.history, Context: text.Len(), Produced: len(text.Output), Barred: barred}
	if p.job.longestDraft == 0 {
		c.Barred = governor.Switch
	}
	if c.Barred != 0 {
		return c
	}
	room := s.scheduler.Room(p.Work)
	if c.Barred = governor.Length; room.Longest == 0 {
		return c
	}
	if s.drafter == nil {
		c.Barred = governor.NoMatch
	}
	s.look(p, min(room.Longest, p.job.longestDraft))
	c.Match, c.ModelLength = p.match, min(room.FromDrafter, p.job.longestDraft)
	c.Remaining, c.Lag, c.Backlog, c.Blocks = room.Remaining, room.Lag, room.Backlog, room.Blocks
	return c
}

// look finds what the copiers can offer, in drafts of up to a length.
func (s *speculation) look(p *part, longest int) {
	if !s.options.lookup() && p.constraint == nil || p.copier == nil && s.indexed >= indexedPerStep {
		return
	}
	defer p.contain()
	if p.copier == nil {
		p.copier = s.newCopier(p.choice)
	}
	found := p.copier.Match(p.Text())
	p.match = governor.Match{Origin: found.Origin, Length: found.Length, Drafts: min(found.Reach, longest)}
}

func (s *speculation) newCopier(c *choice) proposer.Copier {
	var copiers []proposer.Copier
	if s.options.lookup() && len(c.job.prediction.tokens) > 0 {
		copiers = append(copiers, proposer.NewPrediction(s.index(&c.job.prediction), len(c.prompt.tokens)))
	}
	if s.options.lookup() {
		copiers = append(copiers, proposer.NewLookup(s.index(&c.prompt.indexed)))
	}
	if s.replies != nil {
		copiers = append(copiers, proposer.NewSuffix(s.replies, c.job.scope, c.job.longestDraft))
	}
	if c.constraint != nil {
		return proposer.NewGuided(c.constraint, proposer.Longest(copiers...), c.job.longestDraft)
	}
	return proposer.Longest(copiers...)
}

func (s *speculation) index(text *indexed) *proposer.Index {
	if text.index == nil {
		text.index = proposer.NewIndex(text.tokens, s.options.LookupMin, s.options.LookupMax)
		s.indexed += len(text.tokens)
	}
	return text.index
}

// add gives the drafter its job, whose known tokens begin at a slot, or has a copier fill the host's slots for drafts.
func (s *speculation) add(p *part, drafterSlot int, drafts []int32) {
	if p.Drafter.Count == 0 {
		p.copy(drafts)
		return
	}
	job := proposer.Job{
		Sequence: p.DrafterBatch(drafterSlot), Text: p.Text(), Source: &p.source, Drafts: p.Drafts, State: p.State,
	}
	if s.logitRows != nil {
		p.logitRows = s.logitRows[p.draftSlot:][:p.Drafts]
		if job.LogitRows = p.logitRows; p.wantsRatings {
			p.rated = p.Drafts
			job.RatingSlot = p.ratingSlot()
		}
	}
	s.jobs = append(s.jobs, job)
}

// copy fills drafts with what followed the match.
func (p *part) copy(drafts []int32) {
	if len(drafts) > 0 {
		defer p.contain()
		p.copier.Copy(drafts, p.Text())
	}
}

// propose enqueues the drafter's jobs, once the slots are on the device.
func (s *speculation) propose() {
	if len(s.jobs) > 0 {
		s.drafter.Propose(s.jobs)
	}
}

// observe takes a part's verdict, and the tokens of it that the output kept, before the text grows by them.
func (s *speculation) observe(p *part, verdict, kept, slots []int32) {
	r := governor.Result{
		Cached: p.Target.Start, Known: p.Target.Count, DrafterCached: p.Drafter.Start, DrafterKnown: p.Drafter.Count,
		Match: p.match, Drafted: p.Drafts, Accepted: max(len(verdict)-1, 0), Emitted: len(kept),
		Ratings: s.readRatings(p, slots),
	}
	if p.Decodes {
		r.History = &p.history
	}
	count := min(len(kept), p.match.Drafts)
	s.copied = slices.Grow(s.copied[:0], count)[:count]
	for p.copy(s.copied); r.Agreed < count && s.copied[r.Agreed] == kept[r.Agreed]; {
		r.Agreed++
	}
	s.results = append(s.results, r)
}

// remember takes a part whose text has grown.
func (s *speculation) remember(p *part) {
	if s.replies != nil && p.finish != "" {
		s.replies.Add(p.job.scope, p.Text())
	}
}

// forget drops the replies that are remembered.
func (s *speculation) forget() {
	if s.replies != nil {
		s.replies.Forget()
	}
}

// learn ends a step. It returns what its tokens would have taken without drafts, or 0 if the policy cannot tell.
func (s *speculation) learn(took StepTimes) time.Duration {
	return s.policy.Learn(s.results, took.Score+took.Verify, took.Propose)
}
