package engine

import (
	"slices"

	"hunch/internal/device"
	"hunch/sampler"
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

// wantedLogprobs is a request's wish for the log-probabilities of its prompt or of its output.
type wantedLogprobs struct {
	wanted bool
	top    int
	// unsent has yet to reach the stream.
	unsent []Logprobs
}

func wantLogprobs(top *int) wantedLogprobs {
	return wantedLogprobs{wanted: top != nil, top: valueOr(top, 0)}
}

// add takes the device's results for some positions, and reports whether they were finite.
func (l *wantedLogprobs) add(ranks []device.Ranked, positions int) bool {
	for row := range slices.Chunk(ranks[:positions*(1+l.top)], 1+l.top) {
		if row[0].ID == device.Invalid {
			return false
		}
		p := Logprobs{TokenLogprob{row[0].ID, float64(row[0].Logprob)}, int(row[0].Rank), make([]TokenLogprob, l.top)}
		for i, other := range row[1:] {
			p.Top[i] = TokenLogprob{other.ID, float64(other.Logprob)}
		}
		l.unsent = append(l.unsent, p)
	}
	return true
}

func (l *wantedLogprobs) take() (all []Logprobs) {
	all, l.unsent = l.unsent, nil
	return all
}

// ranking says where a work's log-probabilities are among the step's.
type ranking struct {
	output, prompt int
	// promptRows of the prompt were ranked.
	promptRows int
}

// ranker has the device compute log-probabilities. A step ranks each row of its pass at most once.
type ranker struct {
	op   device.Rank
	host []device.Ranked
	used int
	// rows are those of the pass that wait for the head.
	rows []int32
}

func ranksFor(o Options) int { return o.MaxNumBatchedTokens * (1 + o.MaxLogprobs) }

// rank enqueues the log-probabilities that were asked for. It follows sampling, and overwrites the logits.
func (l *loop) rank(p *plan, runs []sampler.Run, adjusted bool) {
	r := &l.ranker
	r.used, r.op.First = 0, 0
	for i := range p.work {
		w := &p.work[i]
		if !w.yields() {
			continue
		}
		w.ranks.output = r.used
		for n := 0; w.logprobs.wanted && n <= w.drafts; n++ {
			r.add(runs[0].Row+n, runs[0].Slot+n, w.logprobs.top)
		}
		runs = runs[1:]
	}
	if adjusted && r.used > 0 {
		l.scorer.Restore()
	}
	l.flushRanks()

	firstRow := 0
	for i := range p.work {
		w := &p.work[i]
		if w.promptLogprobs.wanted && len(w.tokens) == w.prompt {
			l.rankPrompt(w, firstRow, l.slots.ends[i]-w.count)
		}
		firstRow += w.count + w.drafts
	}
	l.flushRanks()
}

// rankPrompt takes a chunk through the head in slices of the logits that decoding has anyway.
func (l *loop) rankPrompt(w *work, firstRow, firstSlot int) {
	r := &l.ranker
	w.ranks.prompt = r.used
	// After a preemption, the beginning is known already.
	known := len(w.promptLogprobs.unsent) - w.target.valid
	for n := max(known, 0); n < min(w.count, w.prompt-1-w.target.valid); n++ {
		if len(r.rows) == r.op.Logits.Rows() {
			l.flushRanks()
		}
		r.add(len(r.rows), firstSlot+n+1, w.promptLogprobs.top)
		r.rows = append(r.rows, int32(firstRow+n))
		w.ranks.promptRows++
	}
}

func (r *ranker) add(row, slot, top int) {
	r.op.Rows = append(r.op.Rows, device.RankRow{Row: int32(row), Slot: int32(slot), Top: int32(top)})
	r.used += 1 + top
}

func (l *loop) flushRanks() {
	if r := &l.ranker; len(r.op.Rows) > 0 {
		l.scorer.Logits(r.rows)
		l.device.Rank(r.op)
		r.rows, r.op.Rows, r.op.First = r.rows[:0], r.op.Rows[:0], r.used
	}
}

func (l *loop) readRanks() error {
	r := &l.ranker
	if r.used == 0 {
		return nil
	}
	r.host = slices.Grow(r.host[:0], r.used)[:r.used]
	return l.device.Read(device.Bytes(r.host), r.op.Out, 0)
}
