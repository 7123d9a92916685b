package governor

import (
	"cmp"
	"slices"

	"hunch/proposer"
)

// Where the target's rows are dear and the drafter's cheap, the drafter makes spare tokens, and its ratings decide
// which are verified. That cannot bias the output. The number of rows is settled before anything is drawn, and a
// token's place in the queue for them follows from ratings that were settled before it was. All that it changes is its
// own draft's later tokens, which stand behind it.
const (
	// fewestRated drafts can be worth comparing.
	fewestRated = 4
	// While no tokens are spare, one step in ratedSteps pays for ratings, to find out what they say.
	ratedSteps = 8
	// mostSpare is how much longer than the longest chosen draft all may get.
	mostSpare = 2
	// trimSeconds is for the device standing idle while the host reads the ratings and lays out the target's pass.
	trimSeconds = 300e-6
	// A forecast of what trimming gains is the mean over at least so many made-up drafts.
	forecastDrafts = 64
)

// Draft is what the drafter has made for a candidate.
type Draft struct {
	History *History
	// Ratings has the drafter's largest probability at each token.
	Ratings []float64
	// Length tokens are to be verified.
	Length int
}

// trimmer holds the working memory of trimming.
type trimmer struct {
	// trimmed is set from Trim to Learn. unrated counts the steps with enough drafts since the last with ratings.
	trimmed bool
	unrated int
	// members are the candidates that would take part.
	members []int
	tokens  []offer
}

// Trim is for [Policy].
func (g *Governor) Trim(drafts []Draft) {
	t, rows := &g.trimmer, 0
	t.trimmed, t.tokens = true, t.tokens[:0]
	for i := range drafts {
		d := &drafts[i]
		deviation := func(position int) float64 { return g.confidence.deviation(position, d.Ratings[position]) }
		g.listTokens(i, d.History, len(d.Ratings), deviation)
		rows, d.Length = rows+d.Length, 0
	}
	for _, token := range t.likeliest(rows) {
		drafts[token.candidate].Length++
	}
}

// listTokens adds a draft's tokens, each with the chance that it is reached and accepted.
func (g *Governor) listTokens(candidate int, h *History, length int, deviation func(position int) float64) {
	token, slope := offer{candidate: candidate, gain: 1, favour: h.favour()}, g.confidence.slope()
	for ; token.position < length; token.position++ {
		token.gain *= min(max(g.laterRate(h, token.position)+slope*deviation(token.position), 0), 1)
		g.trimmer.tokens = append(g.trimmer.tokens, token)
	}
}

// likeliest keeps equal tokens in their order, so that it has a prefix of each draft.
func (t *trimmer) likeliest(rows int) []offer {
	slices.SortStableFunc(t.tokens, func(a, b offer) int { return cmp.Compare(b.gain*b.favour, a.gain*a.favour) })
	return t.tokens[:rows]
}

// addSpares asks for spare tokens if choosing among them should gain more than they cost, and for ratings.
func (g *Governor) addSpares(candidates []Candidate) {
	t, rows, longest := &g.trimmer, 0, 0
	t.members = t.members[:0]
	for i, choice := range g.choices {
		if choice.Origin == proposer.Model {
			t.members, rows, longest = append(t.members, i), rows+choice.Length, max(longest, choice.Length)
		} else if c := &candidates[i]; choice.Length == 0 && c.ModelLength > 0 && c.Lag <= proposer.SteadyLag {
			t.members = append(t.members, i)
		}
	}
	if len(t.members) < fewestRated || rows == 0 {
		return
	}
	depth := g.bestDepth(candidates, rows, longest)
	if t.unrated++; depth == 0 && t.unrated < ratedSteps {
		return
	}
	t.unrated = 0
	for _, i := range t.members {
		choice := &g.choices[i]
		if choice.Rated = true; depth > 0 {
			choice.Origin, choice.Spare = proposer.Model, min(depth, candidates[i].ModelLength)-choice.Length
		}
	}
}

// bestDepth is the length that the members' drafts should have before so many of their tokens are kept, or 0.
func (g *Governor) bestDepth(candidates []Candidate, rows, longest int) (best int) {
	if g.confidence.slope() == 0 {
		return 0
	}
	s := &g.search
	_, tokens, price := g.forecast(rows, longest+mostSpare, func(i int) int { return g.choices[i].Length })
	saved := (hurdle-1)*s.plain + trimSeconds/g.tracker.pace.value
	for depth := longest; depth <= longest+mostSpare; depth++ {
		drawn, more, dearer := g.forecast(rows, longest+mostSpare, func(i int) int {
			return min(depth, candidates[i].ModelLength)
		})
		if worth := (more-tokens)/s.speed - (dearer - price); worth > saved && s.rows+drawn-rows <= s.room {
			best, saved = depth, worth
		}
	}
	return best
}

// forecast is for the members' drafts of some lengths, up to deepest, of which so many rows are kept. It returns the
// tokens that are drawn, those that should be accepted, and the drafter's price. All lengths meet the same ratings.
func (g *Governor) forecast(rows, deepest int, length func(candidate int) int) (drawn int, accepted, price float64) {
	t, s := &g.trimmer, &g.search
	s.passRows = append(s.passRows[:0], make([]int, deepest)...)
	for _, i := range t.members {
		for position := range length(i) {
			drawn, price = drawn+1, price+s.joinDraftPass(&s.candidates[i], position)
		}
	}
	rounds := (forecastDrafts-1)/len(t.members) + 1
	for round := range rounds {
		t.tokens = t.tokens[:0]
		for n, i := range t.members {
			first := (round*len(t.members) + n) * deepest
			deviation := func(position int) float64 { return g.confidence.sample(first + position) }
			g.listTokens(i, s.candidates[i].History, length(i), deviation)
		}
		for _, token := range t.likeliest(rows) {
			accepted += token.gain / float64(rounds)
		}
	}
	return drawn, accepted, price
}
