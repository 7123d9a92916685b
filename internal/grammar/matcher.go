package grammar

import (
	"errors"
	"strings"
)

// An output may take so many steps at once, and earns some back with each mask. So no mask takes much over 0.1 s, and
// in the long run a mask costs about a millisecond beside its walk.
const (
	mostSteps    = 2_000_000
	stepsPerMask = 20_000
)

var errCostly = errors.New("the grammar takes too long to follow: make it less ambiguous, or simplify the patterns " +
	"that one text has to fit at once")

// State is what may follow some text. States are values: to go back is to use an earlier one.
type State struct{ node *node }

// Refused reports whether no text can follow, not even the empty one.
func (s State) Refused() bool { return s.node == nil }

// Complete reports whether the text fits as it is.
func (s State) Complete() bool { return s.node != nil && s.node.nullable }

// Matcher follows one output through a grammar, and bounds what that costs. Once it has failed it refuses everything.
type Matcher struct {
	grammar *Grammar
	steps   int
}

// Begin returns a matcher, and the state before any text.
func (g *Grammar) Begin() (*Matcher, State) {
	return &Matcher{grammar: g, steps: mostSteps}, State{g.start}
}

// Err says why the matcher has failed, if it has.
func (m *Matcher) Err() error {
	if m.steps < 0 {
		return errCostly
	}
	return nil
}

func (m *Matcher) use(s State, operation func(*automaton)) (done bool) {
	if s.Refused() || m.steps < 0 {
		return false
	}
	m.steps = m.grammar.use(m.steps, operation)
	return m.steps >= 0
}

// After returns the state after a token, which need not be in the vocabulary.
func (m *Matcher) After(s State, id int32) (next State) {
	spelling := m.grammar.cache.vocabulary.spelling(id)
	if spelling == "" {
		return State{}
	}
	m.use(s, func(a *automaton) {
		if n := a.after(s.node, spelling); n != a.nothing {
			next.node = n
		}
	})
	return next
}

// Mask fills a mask with the tokens that After does not refuse.
func (m *Matcher) Mask(s State, mask Mask) {
	if m.use(s, func(a *automaton) { a.mask(s.node, mask) }) {
		m.steps = min(m.steps+stepsPerMask, mostSteps)
	} else {
		clear(mask)
	}
}

// Loose reports whether the text is complete before and after each byte of a token, and how many bytes it surely adds
// to what is shown.
func (m *Matcher) Loose(s State, id int32) (bytes int, loose bool) {
	spelling := m.grammar.cache.vocabulary.spelling(id)
	if !s.Complete() {
		return 0, false
	}
	m.use(s, func(a *automaton) {
		n := s.node
		for i := 0; i < len(spelling) && n.nullable; i++ {
			n = a.after(n, spelling[i:i+1])
		}
		loose = n.nullable
	})
	if strings.HasPrefix(spelling, specialMark) {
		return 0, loose
	}
	return len(spelling), loose
}

// Forces reports whether the text must go on, and with one certain byte.
func (*Matcher) Forces(s State) bool { return !s.Refused() && s.node.forces() }

func (n *node) forces() bool { return !n.nullable && n.first.count() == 1 }

// forcedBytes bounds the text that Forced looks at.
const forcedBytes = 128

// Forced appends up to most tokens that spell the one way in which a text can go on. They are drafts: a model may cut
// that text differently, and may join its end to what follows.
func (m *Matcher) Forced(s State, tokens []int32, most int) []int32 {
	text := make([]byte, 0, forcedBytes)
	m.use(s, func(a *automaton) {
		for n := s.node; len(text) < forcedBytes && n.forces(); {
			text = append(text, n.first.lowest())
			n = a.after(n, string(text[len(text)-1:]))
		}
	})
	return m.grammar.cache.vocabulary.spell(string(text), tokens, most)
}
