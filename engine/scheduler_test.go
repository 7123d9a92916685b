package engine

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// TestSchedulerKeepsItsInvariants grants random drafts and gives random verdicts, in pools that are mostly too small.
func TestSchedulerKeepsItsInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		between := func(name string, low, high int) int { return rapid.IntRange(low, high).Draw(t, name) }
		s := newScheduler(schedulerConfig{
			sequences: between("sequences", 1, 5), tokenBudget: between("budget", 5, 40),
			blocks: between("blocks", 8, 30), blockTokens: 4, draftBlockTokens: between("draft block", 2, 12),
		})
		var arrived []*sequence
		memory := arena{}
		for left := between("requests", 1, 8); left > 0 || !s.idle(); {
			if left > 0 && (s.idle() || between("arrival", 0, 2) == 0) {
				prompt := between("prompt", 1, 20)
				seq := &sequence{tokens: make([]int32, prompt), prompt: prompt, limit: between("limit", prompt+1, 32)}
				for i := between("common", 0, prompt); i < prompt; i++ {
					seq.tokens[i] = int32(between("token", 0, 1))
				}
				if between("cached", 0, 3) > 0 {
					seq.cachePrefixes("")
				}
				arrived, left = append(arrived, seq), left-1
				s.add(seq)
			}
			p := s.schedule()
			hasDraft := func(seq *sequence) bool { return len(seq.draft.blocks) > 0 }
			if p.preempted > 0 && slices.ContainsFunc(s.running, hasDraft) {
				t.Fatal("a sequence was preempted while the draft model held blocks")
			}
			for i := range p.work {
				if w, wanted := &p.work[i], between("drafts", 0, 6); between("proposer", 0, 1) == 0 {
					s.grantDrafts(w, wanted)
				} else {
					if w.decoding() {
						w.draft.adopt(s.pool, w.tokens)
					}
					s.grantModelDrafts(w, wanted)
				}
			}
			checkPlan(t, s, p)
			if !slices.Equal(slices.Concat(s.running, s.waiting), arrived) {
				t.Fatal("the queue is not in the order of arrival")
			}
			for i := range p.work {
				w := &p.work[i]
				// Every draft is 0, and the token after the accepted ones is 1.
				text := append(slices.Clone(w.tokens), make([]int32, w.drafts)...)
				memory.pass(t, &w.target, text, w.count+w.drafts)
				if w.catchUp > 0 {
					memory.pass(t, &w.draft, text, w.catchUp+max(w.drafts-1, 0))
				}
				if w.yields() {
					w.tokens = slices.Concat(text[:len(w.tokens)+between("accepted", 0, w.drafts)], []int32{1})
				}
				if s.advance(w); len(w.tokens) == w.limit {
					s.remove(w.sequence)
					arrived = slices.DeleteFunc(arrived, func(q *sequence) bool { return q == w.sequence })
				}
			}
		}
		if s.pool.available() != s.blocks {
			t.Fatalf("%d of %d blocks returned", s.pool.available(), s.blocks)
		}
	})
}

func checkPlan(t *rapid.T, s *scheduler, p *plan) {
	rows, draftRows := 0, 0
	for _, w := range p.work {
		rows, draftRows = rows+w.count+w.drafts, draftRows+w.catchUp
		switch {
		case w.count < 1 || w.drafts < 0 || len(w.tokens)+w.drafts >= w.limit:
			t.Fatalf("%+v passes the limit of %+v", w, w.sequence)
		case w.drafts+w.catchUp > 0 && !w.decoding():
			t.Fatalf("%+v drafts before its prompt has ended", w)
		case w.target.valid+w.count+w.drafts > w.target.capacity(),
			w.catchUp > 0 && w.draft.valid+w.catchUp+max(w.drafts-1, 0) > w.draft.capacity():
			t.Fatalf("%+v lacks blocks in %+v", w, w.sequence)
		}
	}
	if rows == 0 || max(rows, draftRows) > s.tokenBudget || len(s.running) > s.sequences {
		t.Fatalf("%d rows and %d draft rows for %d sequences", rows, draftRows, len(s.running))
	}
	checkBlocks(t, s)
}

// checkBlocks holds the pool's counts to what the sequences have.
func checkBlocks(t *rapid.T, s *scheduler) {
	references, lent := map[int32]int32{}, map[int32]bool{}
	for _, seq := range s.running {
		for i, id := range slices.Concat(seq.draft.blocks, seq.target.blocks) {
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
	if s.pool.available() != s.blocks-len(references) || s.pool.lent != len(lent) {
		t.Fatalf("%d blocks are held and %d lent: %+v", len(references), len(lent), s.pool)
	}
}

// arena notes, for each place of each block, the model and the text that were computed into it.
type arena map[[2]int]string

// pass reads the valid part of a cache and writes some more tokens.
func (a arena) pass(t *rapid.T, c *pages, text []int32, count int) {
	for position := range c.valid + count {
		place := [2]int{int(c.blocks[position/c.blockTokens]), position % c.blockTokens}
		if want := fmt.Sprint(c.draft, text[:position+1]); position >= c.valid {
			a[place] = want
		} else if a[place] != want {
			t.Fatalf("position %d holds %s, not %s", position, a[place], want)
		}
	}
}
