package engine

import (
	"slices"

	"hunch/internal/device"
	"hunch/sampler"
	"hunch/scorer"
)

// TokenLogprob is a token with the natural logarithm of its probability under the target model, before any bias,
// penalty, temperature or filter.
type TokenLogprob struct {
	Token   int32
	Logprob float64
}

// Logprobs describes one position of a text.
type Logprobs struct {
	// TokenLogprob is the token that stands there, and Rank its place among all, from 1 for the likeliest.
	TokenLogprob
	Rank int
	// Top lists the likeliest tokens, in order.
	Top []TokenLogprob
}

// wantPromptLogprobs takes a part whose rows of the pass begin at passRow.
func (l *loop) wantPromptLogprobs(p *part, passRow int) {
	if skipped := p.Unscored.Start - p.Target.Start; p.Unscored.Count > 0 {
		p.promptRanks = l.scorer.Want(scorer.Wish{
			Row: passRow + skipped, Slot: p.draftSlot - p.Target.Count + skipped + 1,
			Count: p.Unscored.Count, Top: p.job.promptTop, InPrompt: true,
		})
	}
}

func (l *loop) wantOutputLogprobs(p *part, run sampler.Run) {
	if top := p.job.outputTop; top != unwanted {
		p.outputRanks = l.scorer.Want(scorer.Wish{Row: run.Row, Slot: run.Slot, Count: run.Drafts + 1, Top: top})
	}
}

func (l *loop) takePromptLogprobs(p *part) {
	if p.promptRanks == 0 {
		return
	}
	ranks := l.scorer.Ranked(p.promptRanks)
	for row := range slices.Chunk(ranks, 1+p.job.promptTop) {
		p.prompt.spoiled = p.prompt.spoiled || row[0].ID == device.Invalid
	}
	p.prompt.logprobs = appendLogprobs(p.prompt.logprobs, ranks, p.job.promptTop)
}

// takeOutputLogprobs takes those of the tokens that the output kept. Logits that gave a token are finite.
func (l *loop) takeOutputLogprobs(p *part, kept int) {
	if top := p.job.outputTop; p.outputRanks != 0 {
		p.logprobs = appendLogprobs(p.logprobs, l.scorer.Ranked(p.outputRanks)[:kept*(1+top)], top)
	}
}

// appendLogprobs takes, for each position, its token and then top alternatives.
func appendLogprobs(all []Logprobs, ranks []device.Ranked, top int) []Logprobs {
	for row := range slices.Chunk(ranks, 1+top) {
		p := Logprobs{TokenLogprob{row[0].ID, float64(row[0].Logprob)}, int(row[0].Rank), make([]TokenLogprob, top)}
		for i, other := range row[1:] {
			p.Top[i] = TokenLogprob{other.ID, float64(other.Logprob)}
		}
		all = append(all, p)
	}
	return all
}
