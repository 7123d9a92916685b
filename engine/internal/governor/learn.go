package governor

import "time"

// Learn is for [Policy].
func (g *Governor) Learn(results []Result, scoring, drafting time.Duration) time.Duration {
	// The target's pass, that without its drafts, and that without its prompts too.
	var target, plain, decodes Pass
	gained := 0
	g.draftPasses = g.draftPasses[:0]
	for i := range results {
		r := &results[i]
		target.Add(r.Cached, r.Known+r.Drafted)
		if plain.Add(r.Cached, r.Known); r.History == nil {
			continue
		}
		decodes.Add(r.Cached, r.Known)
		gained += r.Emitted - 1
		if r.DrafterKnown > 0 {
			g.confidence.drawn(r.Ratings)
			if g.addDraftPasses(r); r.Drafted > 0 {
				g.verified(r)
			}
		}
		if r.Match.Length > 0 {
			g.compared(r.History, r.Match, min(r.Emitted, r.Match.Drafts), r.Agreed)
		}
	}
	g.trimmer.trimmed = false
	g.credit += probeShare * g.target.price(target)
	g.tracker.observe(g.target, scoring.Seconds(), target)
	g.tracker.observe(g.draft, drafting.Seconds(), g.draftPasses...)
	if target == plain && len(g.draftPasses) == 0 {
		return scoring + drafting
	}

	// Without drafts, the tokens that they gained would have taken further steps of decodes.
	without := g.target.price(plain) + float64(gained)/float64(decodes.rows)*g.target.price(decodes)
	with := g.target.price(target)
	for rows := plain.rows + 1; rows <= target.rows; rows++ {
		with += g.target.rowHeat(rows)
	}
	// Scaling the measured time by prices cancels whatever disturbed this step.
	return time.Duration(float64(scoring) * without / with)
}

// addDraftPasses puts a sequence in the drafter's pass over the known tokens, and in a row or a pass for each
// further draft.
func (g *Governor) addDraftPasses(r *Result) {
	passes, rows := max(r.Drafted, len(r.Ratings), 1), r.DrafterKnown
	if g.onePass {
		passes, rows = 1, rows+passes-1
	}
	for len(g.draftPasses) < passes {
		g.draftPasses = append(g.draftPasses, Pass{})
	}
	g.draftPasses[0].Add(r.DrafterCached, rows)
	for pass := 1; pass < passes; pass++ {
		g.draftPasses[pass].Add(r.Cached+r.Known, 1)
	}
}
