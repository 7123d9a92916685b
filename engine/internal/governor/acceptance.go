package governor

import (
	"math"

	"hunch/proposer"
)

// evidence is a moving mean of verdicts on drafted tokens, and the number of verdicts that it is worth.
type evidence struct{ rate, weight float64 }

func (e *evidence) add(accepted float64, judged int, memory float64) {
	e.weight += float64(judged)
	e.rate += (accepted - float64(judged)*e.rate) / e.weight
	e.weight = min(e.weight, memory)
}

// Weights, in verdicts.
const (
	ownMemory    = 48
	sharedMemory = 256
	recentMemory = 32
	// priorWeight is what all sequences together count for beside a sequence's own evidence.
	priorWeight = 8
	// leastWeight is what a guess counts for, and what unrenewed evidence fades to.
	leastWeight = 6
	// fading is the share of its weight that evidence on the drafter keeps in a step.
	fading = 0.99
)

// Both of these are to be divided by the root of a mean's weight.
const (
	// scatter is the standard deviation of a verdict, at any rate that is near breaking even.
	scatter = 0.45
	// surprise is four standard deviations of a moving mean of verdicts.
	surprise = 1.4
)

// modelGuess is typical of a small model of the target's family.
const modelGuess = 0.7

// forcedGuess is below 1 because a model may cut a forced text into other tokens.
const forcedGuess = 0.8

// matchClasses group matches by their length, with a guess at how often the next token agrees too.
var matchClasses = [...]struct {
	shortest int
	guess    float64
}{{1, 0.15}, {2, 0.25}, {3, 0.4}, {4, 0.5}, {6, 0.7}, {10, 0.85}, {20, 0.93}}

func matchClass(length int) int {
	class := len(matchClasses) - 1
	for class > 0 && matchClasses[class].shortest > length {
		class--
	}
	return class
}

// record is the evidence on every proposer.
type record struct {
	model  evidence
	copies [proposer.Origins - proposer.Lookup][len(matchClasses)]evidence
}

func (r *record) copied(m Match, position int) *evidence {
	// If the drafts before a position are accepted, the match has grown by them.
	return &r.copies[m.Origin-proposer.Lookup][matchClass(m.Length+position)]
}

func guesses() (r record) {
	r.model = evidence{modelGuess, leastWeight}
	for source := range r.copies {
		for i, class := range matchClasses {
			r.copies[source][i] = evidence{class.guess, leastWeight}
			if proposer.Lookup+proposer.Origin(source) == proposer.Grammar {
				r.copies[source][i].rate = forcedGuess
			}
		}
	}
	return r
}

// History is what a governor has learned about one sequence. The zero value is a new sequence's.
type History struct {
	record
	// unheard counts the steps since the last verdict on the drafter.
	unheard int
	// probing is the number of rejections that will end its probe, and 0 without one.
	probing int
	// lead is the number of tokens that the sequence has lately gained on those beside it, up to when it had produced
	// tokens.
	lead     float64
	produced int
}

func blend(own, shared *evidence) float64 {
	return (own.rate*own.weight + shared.rate*priorWeight) / (own.weight + priorWeight)
}

// modelRate is the chance that the first token of a draft of the drafter is accepted.
func (g *Governor) modelRate(h *History) float64 {
	return min(g.shared.model.rate+g.diversity.slope()*g.deviation(h), 1)
}

// laterRate is the same for a later position, given that those before it were accepted.
func (g *Governor) laterRate(h *History, position int) float64 {
	return max(g.modelRate(h)-g.positions.drop(position), 0)
}

// deviation is how much better than others a sequence's own evidence makes it look.
func (g *Governor) deviation(h *History) float64 {
	return blend(&h.model, &g.shared.model) - g.shared.model.rate
}

// copyRate is the chance that a match's draft at a position is accepted, given that those before it were.
func (g *Governor) copyRate(c *Candidate, position int) float64 {
	return blend(c.History.copied(c.Match, position), g.shared.copied(c.Match, position))
}

// fade makes old verdicts on the drafter count for less, because no new ones come while it is not used.
func (g *Governor) fade(candidates []Candidate) {
	g.shared.model.weight = max(g.shared.model.weight*fading, leastWeight)
	g.recent.weight *= fading
	g.positions.settle()
	for _, c := range candidates {
		c.History.model.weight *= fading
		c.History.unheard++
	}
}

// verified takes the verdict on a draft of the drafter.
func (g *Governor) verified(r *Result) {
	h, judged := r.History, min(r.Accepted+1, r.Drafted)
	g.continueProbe(h, r.Accepted == r.Drafted)
	g.hits = g.hits[:0]
	for position := range judged {
		hit := float64(min(r.Accepted-position, 1))
		if r.Ratings != nil {
			deviation := g.confidence.deviation(position, r.Ratings[position])
			// A token that was picked for its rating must not flatter the rates.
			if g.confidence.judged(deviation, hit-g.laterRate(h, position)); g.trimmer.trimmed {
				hit -= g.confidence.slope() * deviation
			}
		}
		g.hits = append(g.hits, hit)
	}
	hits := g.positions.add(g.modelRate(h), g.hits)
	g.diversity.add(g.deviation(h), hits/float64(judged)-g.shared.model.rate, judged)
	h.model.add(hits, judged, ownMemory)
	g.shared.model.add(hits, judged, sharedMemory)
	// A change that chance cannot explain must not have to outweigh all that came before it.
	g.recent.add(hits, judged, recentMemory)
	if math.Abs(g.recent.rate-g.shared.model.rate) > surprise/math.Sqrt(g.recent.weight) {
		g.shared.model = g.recent
	}
	h.unheard = 0
}

// compared takes how many of a step's tokens agreed with what followed a match, up to the first that did not. That is
// known whether or not the match was drafted, so lookup needs no probes.
func (g *Governor) compared(h *History, m Match, tokens, agreed int) {
	for position := range min(agreed+1, tokens) {
		hit := float64(min(agreed-position, 1))
		h.copied(m, position).add(hit, 1, ownMemory)
		g.shared.copied(m, position).add(hit, 1, sharedMemory)
	}
}
