package governor

import (
	"container/heap"

	"hunch/proposer"
)

const (
	// hurdle is the speed-up that drafts must promise. It covers the host's work, which is not timed, and the luck of
	// whichever estimate comes out best.
	hurdle = 1.015
	// leastGain is the chance below which a token is not drafted even into a padded row.
	leastGain = 0.02
	// A search looks at this many rows for each sequence, or searchRows if that is more. By then the target is
	// limited by arithmetic, where a draft's row costs what a sure token's does.
	rowsEach, searchRows = 3, 128
)

// MostDrafts bounds the drafted tokens that a governor chooses for a step of so many sequences.
func MostDrafts(sequences int) int { return max(rowsEach*sequences, searchRows) }

// offer is one more drafted token for a candidate.
type offer struct {
	candidate, position int
	model               bool
	// gain is the chance that the token is accepted, and so falls along a draft.
	gain float64
	// favour raises or lowers the candidate's place in the order, and not the gain.
	favour float64
	// upkeep is what a step costs in which the candidate waits for this offer's turn: the drafter still has to read
	// all its tokens. Only a first offer of the drafter has any.
	upkeep float64
}

// search maximises expected tokens over expected time.
//
// For any number of rows the likeliest offers are the best to fill them with, so only prefixes of the offers in that
// order need pricing. Every prefix is priced, because a curve's steps make local optima. A drafter may add a
// pass for each token of its longest draft, so that is tried at every depth.
type search struct {
	*Governor
	candidates []Candidate
	room       int
	// pass is the step without drafts, and plain the price of its decodes alone.
	pass  Pass
	plain float64
	// besidePrompts is set if pass has their rows too.
	besidePrompts bool

	next   offers
	ranked []offer
	// passRows[i] is the size of the drafter's pass i.
	passRows []int

	// best are the offers that are worth the most so far, in rows rows. speed is the most tokens a second that the
	// decodes alone can reach.
	best         []offer
	rows         int
	speed, saved float64
}

func (s *search) run(g *Governor, step Step) {
	s.Governor, s.candidates, s.pass, s.besidePrompts = g, step.Candidates, Pass{}, false
	s.room = min(step.Rows, MostDrafts(len(s.candidates)))
	for i := range s.candidates {
		s.pass.Add(s.candidates[i].Context, 1)
	}
	s.plain = g.target.price(s.pass)
	s.speed = hurdle * float64(len(s.candidates)) / s.plain
	if s.tryBoth(); step.Prompts.rows > 0 {
		s.pass, s.besidePrompts, s.saved = s.pass.plus(step.Prompts), true, (hurdle-1)*s.plain
		s.tryBoth()
	}
}

func (s *search) tryBoth() {
	s.best, s.rows = s.best[:0], 0
	if s.try(false); s.draft != nil {
		s.try(true)
	}
}

// improves reports whether a step is the best so far. It gains some tokens and takes some seconds more than pass.
//
// A prompt's time is spent whatever is drafted, so it must not flatter the drafts beside it. They pay only if they cost
// less than the same tokens would in a step of decodes alone.
func (s *search) improves(tokens, seconds float64) bool {
	if s.besidePrompts {
		saved := tokens/s.speed - seconds
		better := saved > s.saved
		s.saved = max(s.saved, saved)
		return better
	}
	speed := (float64(len(s.candidates)) + tokens) / (s.plain + seconds)
	better := speed > s.speed
	s.speed = max(s.speed, speed)
	return better
}

// try searches with lookup alone, or with the drafter for the sequences whose match is not confident.
func (s *search) try(withModel bool) {
	s.next = s.next[:0]
	for i := range s.candidates {
		if o := s.firstOffer(i, withModel); o.gain >= leastGain {
			o.favour = s.candidates[i].History.favour()
			s.next = append(s.next, o)
		}
	}
	deepest := s.rank()
	if !withModel {
		s.scan(0)
	}
	for depth := 1; depth <= deepest; depth++ {
		s.scan(depth)
	}
}

func (s *search) firstOffer(i int, withModel bool) offer {
	c, copied := &s.candidates[i], offer{candidate: i}
	if c.Match.Drafts > 0 {
		copied.gain = s.copyRate(c, 0)
	}
	// A first token does not wait for a catch-up.
	if !withModel || c.ModelLength == 0 || s.besidePrompts && c.Lag > coldLag {
		return copied
	}
	sequences := len(s.candidates)
	gain := s.modelGain(c, float64(sequences)/s.plain)
	// A match is free, so it may be less likely by what a pass of the drafter costs.
	if c.Match.Drafts > 0 && copied.gain >= gain-s.draft.rowsPrice(sequences)/s.plain {
		return copied
	}
	return offer{candidate: i, model: true, gain: gain, upkeep: s.instalment(c) + s.draft.row.value}
}

// rank lists the offers from the likeliest down, and returns the length of the drafter's longest draft.
func (s *search) rank() (deepest int) {
	s.ranked = s.ranked[:0]
	heap.Init(&s.next)
	for len(s.next) > 0 && len(s.ranked) < s.room && s.next[0].gain >= leastGain {
		o := &s.next[0]
		s.ranked = append(s.ranked, *o)
		c := &s.candidates[o.candidate]
		o.position++
		o.upkeep = 0
		if o.model {
			deepest = max(deepest, o.position)
		}
		switch {
		case o.model && o.position < c.ModelLength:
			o.gain *= s.laterRate(c.History, o.position)
		case !o.model && o.position < c.Match.Drafts:
			o.gain *= s.copyRate(c, o.position)
		default:
			o.gain = 0
		}
		heap.Fix(&s.next, 0)
	}
	return deepest
}

// scan prices every prefix of the ranked offers that stay within a depth of the drafter.
func (s *search) scan(depth int) {
	s.passRows = append(s.passRows[:0], make([]int, depth)...)
	rows, tokens := s.pass.rows, 0.0
	// others is what the drafts add to the step, less the price of all the target's rows.
	others, bestEnd := -s.target.rowsPrice(rows), 0
	// The offers after the prefix and before waiting are like its last, so their turn will come.
	waiting := 0
	for i, o := range s.ranked {
		if o.model && o.position >= depth {
			continue
		}
		c := &s.candidates[o.candidate]
		if o.model {
			alike := (1 - mostFavour) * o.gain
			for ; waiting < len(s.ranked) && (waiting <= i || s.ranked[waiting].gain >= alike); waiting++ {
				others += s.ranked[waiting].upkeep
			}
			others += s.joinDraftPass(c, o.position) - o.upkeep
		}
		rows, tokens = rows+1, tokens+o.gain
		others += float64(c.Context)*s.target.pair.value + s.target.rowHeat(rows)
		if s.improves(tokens, others+s.target.rowsPrice(rows)) {
			s.rows, bestEnd = rows-s.pass.rows, i+1
		}
	}
	if bestEnd == 0 {
		return
	}
	s.best = s.best[:0]
	for _, o := range s.ranked[:bestEnd] {
		if !o.model || o.position < depth {
			s.best = append(s.best, o)
		}
	}
}

// joinDraftPass returns what a candidate adds to the price of the drafter's pass for a position.
func (s *search) joinDraftPass(c *Candidate, position int) float64 {
	pass, rows, keys := position, 1, s.draft.key.value
	if position == 0 {
		rows = min(c.Lag, proposer.SteadyLag) + c.Backlog
	} else if s.onePass {
		pass, keys = 0, 0
	}
	before := s.passRows[pass]
	s.passRows[pass] += rows
	attention := float64(c.Context) * (keys + float64(rows)*s.draft.pair.value)
	return s.draft.rowsPrice(before+rows) - s.draft.rowsPrice(before) + attention
}

func (s *search) fill(choices []Choice) {
	for _, o := range s.best {
		choice := Choice{Origin: proposer.Model, Length: o.position + 1}
		if !o.model {
			choice.Origin = s.candidates[o.candidate].Match.Origin
		}
		choices[o.candidate] = choice
	}
}

// offers is a heap with each candidate's next offer. It never changes in size.
type offers []offer

func (h offers) Len() int           { return len(h) }
func (h offers) Less(i, j int) bool { return h[i].gain*h[i].favour > h[j].gain*h[j].favour }
func (h offers) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (offers) Push(any)             { panic("unreachable") }
func (offers) Pop() any             { panic("unreachable") }
