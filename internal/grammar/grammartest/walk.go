package grammartest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"

	"hunch/internal/grammar"
)

const (
	longestWalk = 1 << 14
	// closers end things in most syntaxes. A walk prefers them as it grows long.
	closers = "\"}])>'"
)

// Walk draws a text through the masks. It gives up on one that grows long, and fails in a dead end.
func (c Compiled) Walk(random *rand.Rand) (text string, ended bool, err error) {
	m, state := c.grammar.Begin()
	mask, patience := bytes().NewMask(), float64(int(8)<<random.IntN(7))
	var walked []byte
	for len(walked) < longestWalk {
		hurry := min(float64(len(walked))/patience, 0.8)
		m.Mask(state, mask)
		choices := byOutcome(m, state, mask)
		if state.Complete() && (len(choices) == 0 || random.Float64() < max(hurry, 0.05)) {
			return string(walked), true, m.Err()
		}
		if len(choices) == 0 {
			return "", false, cmp.Or(m.Err(), fmt.Errorf("nothing can follow %q", walked))
		}
		alike := choices[random.IntN(len(choices))]
		if closing := allowed(mask, closers); len(closing) > 0 && random.Float64() < hurry {
			alike = closing
		}
		b := alike[random.IntN(len(alike))]
		walked, state = append(walked, b), m.After(state, int32(b))
	}
	return string(walked), false, nil
}

// byOutcome groups the allowed bytes by the state that they lead to, so that a lone quote is as likely as all letters.
// White space is one group, and so are the bytes outside ASCII.
func byOutcome(m *grammar.Matcher, state grammar.State, mask grammar.Mask) (groups [][]byte) {
	places := map[any]int{}
	for id := range int32(256) {
		if !mask.Has(id) {
			continue
		}
		var outcome any = id >= 0x80
		if id < 0x80 && !strings.ContainsRune(" \t\r\n", id) {
			outcome = m.After(state, id)
		}
		if _, seen := places[outcome]; !seen {
			places[outcome], groups = len(groups), append(groups, nil)
		}
		groups[places[outcome]] = append(groups[places[outcome]], byte(id))
	}
	return groups
}

func allowed(mask grammar.Mask, among string) (some []byte) {
	for i := range len(among) {
		if mask.Has(int32(among[i])) {
			some = append(some, among[i])
		}
	}
	return some
}
