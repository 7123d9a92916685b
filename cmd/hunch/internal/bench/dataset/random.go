package dataset

import (
	"math"
	"math/rand/v2"
	"slices"
	"unicode/utf8"
)

func (o Options) random() (set Set, err error) {
	random, warming := o.stream(0), o.stream(1)
	prefix := o.draw(random, o.PrefixLen)
	for range o.Count {
		ids := slices.Concat(prefix, o.draw(random, o.vary(random, o.InputLen)))
		set.Requests = append(set.Requests, Request{IDs: ids, MaxTokens: o.vary(random, o.OutputLen)})
	}
	for range o.Warmups {
		set.Warmups = append(set.Warmups, Request{IDs: o.draw(warming, o.InputLen), MaxTokens: o.warmupLen()})
	}
	for i, r := range set.Requests {
		if set.Requests[i].MaxTokens, err = o.maxTokens(r, r.MaxTokens); err != nil {
			return set, err
		}
	}
	if o.ForChat {
		err = o.spell(&set, prefix)
	}
	return set, err
}

func (o Options) draw(random *rand.Rand, count int) []int32 {
	ids := make([]int32, count)
	for i := range ids {
		ids[i] = random.Int32N(int32(o.Vocabulary))
	}
	return ids
}

func (o Options) vary(random *rand.Rand, length int) int {
	if length == UntilEOS {
		return length
	}
	spread := int(math.Round(float64(length) * o.RangeRatio))
	return max(1, length-spread+random.IntN(2*spread+1))
}

// spell gives each request a text that has, with its template, as many tokens as the request has ids.
func (o Options) spell(set *Set, prefix []int32) (err error) {
	s := speller{Options: o, random: o.stream(2)}
	if s.added, err = o.Tokenizer.Encode("", false); err != nil {
		return err
	}
	var shared string
	if len(prefix) > 0 {
		if shared, _, err = s.fit("", prefix, len(s.added)+len(prefix)); err != nil {
			return err
		}
	}
	// Where only the server has a template, its tokens come on top.
	_, noTemplate := o.Tokenizer.Encode("a", true)
	s.asChat = noTemplate == nil
	for i, r := range set.Requests {
		text, exact, err := s.fit(shared, r.IDs[len(prefix):], len(r.IDs))
		if err != nil {
			return err
		}
		if set.Requests[i].Text = text; !exact || !s.asChat {
			set.Inexact++
		}
	}
	s.random = o.stream(3)
	for i, r := range set.Warmups {
		if set.Warmups[i].Text, _, err = s.fit("", r.IDs, len(r.IDs)); err != nil {
			return err
		}
	}
	return nil
}

// speller makes texts of a length in tokens.
type speller struct {
	Options
	random *rand.Rand
	// added are the ids that the tokenizer puts around any text.
	added  []int32
	asChat bool
}

// fit returns start and the text of some ids, cut or added to until the whole has the length. Random ids are seldom
// those of their own text, so each round takes the text's ids, of which one more or less is nearly always one token.
func (s speller) fit(start string, ids []int32, length int) (text string, exact bool, err error) {
	const mostRounds = 100
	for round := 0; ; round++ {
		own, err := s.Tokenizer.Decode(ids)
		if err != nil {
			return "", false, err
		}
		whole, err := s.Tokenizer.Encode(start+own, s.asChat)
		if err != nil {
			return "", false, err
		}
		if ids, err = s.Tokenizer.Encode(own, false); err != nil {
			return "", false, err
		}
		ids = slices.DeleteFunc(ids, func(id int32) bool { return slices.Contains(s.added, id) })
		excess := len(whole) - length
		if shortest := excess > 0 && len(ids) == 1; shortest || excess == 0 && len(ids) > 0 || round == mostRounds {
			return start + own, excess == 0, nil
		}
		// A cut inside a character can give the same text again, so up to a character's worth of ids is drawn anew.
		count := max(len(ids)-excess, 1)
		keep := max(min(len(ids), count-1-round%utf8.UTFMax), 0)
		ids = append(ids[:keep], s.draw(s.random, count-keep)...)
	}
}
