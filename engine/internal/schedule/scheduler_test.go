package schedule

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"hunch/internal/device"
	"hunch/proposer"
)

// world drives a scheduler with random requests, wishes and verdicts, in a pool that is mostly too small.
type world struct {
	*rapid.T
	*Scheduler
	arena arena
	// scored[p] counts the tokens of a prompt whose log-probabilities were computed.
	scored map[*prompt]int
}

func TestSchedulerKeepsItsInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := world{T: t, arena: arena{}, scored: map[*prompt]int{}}
		config := Config{
			Sequences: w.between(1, 5), TokenBudget: w.between(5, 40), Drafts: w.between(1, 20),
			Blocks: w.between(8, 30), Paging: device.Paging{Tokens: 4}, DraftContext: 40 - w.between(0, 20),
			Drafter: &proposer.Needs{ReadsState: true, Longest: 3},
		}
		if w.between(0, 3) < 3 {
			config.DraftBlockTokens, config.Drafter = w.between(2, 12), &proposer.Needs{TokenBytes: 1}
		}
		switch p := &config.Paging; w.between(0, 2) {
		case 1:
			p.SlidingTokens, p.Window = 1<<w.between(0, 2), w.between(1, 12)
			config.Blocks += p.SlidingBlocks(32, config.TokenBudget)
		case 2:
			p.StateBytes, p.InputBytes, p.BlockBytes = int64(w.between(1, 12)), 1<<w.between(0, 2), 4
			config.Blocks += p.State() + p.Inputs(1)
		}
		w.Scheduler = New(config)
		// Outputs that were expected to be short lead to preemption.
		for range w.between(0, 20) {
			w.forecast.add(2)
		}
		for left, steps := w.between(1, 8), 0; left > 0 || !w.Idle(); steps++ {
			if left > 0 && (w.Idle() || w.between(0, 2) == 0) {
				w.arrive()
				left--
			}
			if w.step(); steps > 10000 {
				t.Fatal("the sequences do not end")
			}
			if w.between(0, 60) == 30 {
				w.ForgetPrefixes()
			}
			if all := w.Sequences(); len(all) > 0 && w.between(0, 40) == 20 {
				w.Remove(all[w.between(0, len(all)-1)])
			}
		}
		if w.pool.available() != config.Blocks {
			t.Fatalf("%d of %d blocks returned", w.pool.available(), config.Blocks)
		}
	})
}

func (w world) between(low, high int) int { return rapid.IntRange(low, high).Draw(w.T, "") }

func (w world) arrive() {
	options := RequestOptions{Endless: w.between(0, 3) == 3, ScoresPrompts: w.between(0, 3) == 3}
	if options.Retries = w.between(0, 3) == 3; w.between(0, 3) < 3 {
		options.Salt = new("")
	}
	prompt := make([]int32, w.between(1, 20))
	for i := w.between(0, len(prompt)); i < len(prompt); i++ {
		prompt[i] = int32(w.between(0, 1))
	}
	r := NewRequest(options)
	r.Continue(prompt, 32-w.between(0, 31-len(prompt)), w.between(1, 5))
	w.Add(r)
}

func (w world) step() {
	p := w.Schedule()
	hasDraft := func(seq *Sequence) bool { return len(seq.draft.blocks) > 0 }
	if p.Preempted > 0 && slices.ContainsFunc(w.running, hasDraft) {
		w.Fatal("a sequence was preempted while the drafter held blocks")
	}
	var wishes []Wish
	for i := range p.Work {
		if !p.Work[i].Decodes {
			continue
		}
		wish, room := Wish{Work: &p.Work[i], FromDrafter: w.between(0, 1) == 0}, w.Room(&p.Work[i])
		if wish.Drafts = min(w.between(0, 6), room.Longest); wish.FromDrafter {
			wish.Drafts = min(wish.Drafts, room.FromDrafter)
		}
		if wish.Drafts > 0 {
			wishes = append(wishes, wish)
		}
	}
	w.Grant(wishes, 50-w.between(0, 50))
	for _, wish := range wishes {
		if got := wish.Work; got.Drafts > wish.Drafts || (got.Drafts == 0) != (got.Lacks != 0) {
			w.Fatalf("%+v was granted as %+v", wish, got)
		}
	}
	checkPlan(w.T, w.Scheduler, p)
	for i := range p.Work {
		w.run(&p.Work[i])
	}
}

// run has the models read a work. Every draft is 0, and the token after the accepted ones is 1.
func (w world) run(work *Work) {
	text := slices.Concat(work.prompt.tokens, work.output, make([]int32, work.Drafts))
	w.arena.pass(w.T, &work.target, text, 0, work.Target.Count+work.Drafts)
	if p := w.config.Paging; p.Slides() {
		c := &work.sliding
		if c.valid != work.Target.Start || len(c.blocks) > p.SlidingBlocks(work.limit, w.config.TokenBudget) {
			w.Fatalf("%+v has the sliding blocks %+v", work, c)
		}
		w.arena.pass(w.T, c, text, max(c.valid+1-p.Window, 0), work.Target.Count+work.Drafts)
	}
	if w.config.Paging.Recurrent() {
		w.passState(work, text)
	}
	if work.Drafter.Count > 0 && work.draft.blockTokens > 0 {
		w.arena.pass(w.T, &work.draft, text, 0, work.Drafter.Count+max(work.Drafts-1, 0))
	}
	if u := work.Unscored; u.Count > 0 {
		if u.Start != w.scored[work.prompt] || u.Start < work.Target.Start || u.end() > work.Target.end() {
			w.Fatalf("%+v follows %d scored tokens", work, w.scored[work.prompt])
		}
		w.scored[work.prompt] += u.Count
	}
	var gained []int32
	if retried := work.request.options.Retries && w.between(0, 3) == 3; work.Yields && !retried {
		if work.request.options.ScoresPrompts && w.scored[work.prompt] != len(work.prompt.tokens)-1 {
			w.Fatalf("%+v yields after %d scored tokens", work, w.scored[work.prompt])
		}
		gained = append(make([]int32, w.between(0, work.Drafts)), 1)
	}
	w.Advance(work, gained, work.length()+len(gained) == work.limit)
}

func checkPlan(t *rapid.T, s *Scheduler, p *Plan) {
	rows, drafts, drafterRows := 0, 0, 0
	for _, w := range p.Work {
		rows, drafts, drafterRows = rows+w.Target.Count+w.Drafts, drafts+w.Drafts, drafterRows+w.Drafter.Count
		switch {
		case w.Target.Count < 1 || w.length()+w.Drafts >= w.limit:
			t.Fatalf("%+v passes the limit of %+v", w, w.Sequence)
		case w.Drafts > 0 && w.length()+w.Drafts > s.config.DraftContext:
			t.Fatalf("%+v drafts past the context", w)
		case w.Target.end()+w.Drafts > w.target.capacity(),
			w.Drafter.Count > 0 && w.draft.blockTokens > 0 && w.Drafter.end()+max(w.Drafts-1, 0) > w.draft.capacity():
			t.Fatalf("%+v lacks blocks in %+v", w, w.Sequence)
		}
	}
	c := s.config
	if rows == 0 || max(rows, drafterRows) > c.TokenBudget || drafts > c.Drafts || len(s.running) > c.Sequences {
		t.Fatalf("%d rows, %d drafts and %d drafter's rows for %d sequences", rows, drafts, drafterRows, len(p.Work))
	}
	checkBlocks(t, s)
}

// checkBlocks holds the pool's counts to what the sequences have.
func checkBlocks(t *rapid.T, s *Scheduler) {
	references, lent := map[int32]int32{}, map[int32]bool{}
	for _, seq := range s.running {
		held := slices.Concat(seq.draft.blocks, seq.target.blocks, seq.sliding.blocks, seq.recurrent.held())
		for i, id := range held {
			if references[id]++; i < len(seq.draft.blocks) {
				lent[id] = true
			}
		}
	}
	for id, count := range references {
		if s.pool.blocks[id].references != count {
			t.Fatalf("block %d has %d holders: %+v", id, count, s.pool.blocks[id])
		}
	}
	if s.pool.available() != s.config.Blocks-len(references) || s.pool.lent != len(lent) {
		t.Fatalf("%d blocks are held and %d lent: %+v", len(references), len(lent), s.pool)
	}
	cached := 0
	for _, id := range s.pool.byKey {
		if references[id] == 0 {
			cached++
		}
	}
	if len(s.pool.free)+cached != s.pool.available() {
		t.Fatalf("%d blocks are cached: %+v", cached, s.pool)
	}
}

// arena notes, for each place of each block, the model and the text that were computed into it.
type arena map[[2]int]string

// pass reads the valid part of a cache from a position on, and writes some more tokens.
func (a arena) pass(t *rapid.T, c *pages, text []int32, first, count int) {
	for position := first; position < c.valid+count; position++ {
		place := [2]int{int(c.blocks[position/c.blockTokens-c.dropped]), position % c.blockTokens}
		if want := fmt.Sprint(c.owner, text[:position+1]); position >= c.valid {
			a[place] = want
		} else if a[place] != want {
			t.Fatalf("position %d holds %s, not %s", position, a[place], want)
		}
	}
}
