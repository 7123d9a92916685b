// Package constraint holds one output to a format: it says which tokens may come, after any drafts, and which must.
package constraint

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"hunch/internal/grammar"
)

// ErrNoToken ends an output that cannot go on.
var ErrNoToken = errors.New("no token can continue the output in its format: the vocabulary lacks a character that " +
	"the format needs, or stop_token_ids lists it")

// Rules never change, so all the choices of a request share them. They do not hold the compiled grammar, which a
// request that waits has no use for.
type Rules struct {
	Grammars *grammar.Cache
	Format   *grammar.Format
	Ends     []End
}

// End is a token that ends an output. It is allowed only where the text is complete, and unless nothing else can come,
// only after an output has From tokens.
type End struct {
	ID   int32
	From int
}

// Output is one output's place in its format. Rejected drafts never reach it, so there is nothing to undo.
type Output struct {
	rules *Rules
	// compiled is set while its grammar is being compiled again, and matcher once there is one.
	compiled chan compiled
	matcher  *grammar.Matcher
	state    grammar.State
	tokens   int
	// loose is the number of last bytes before each of which the text was complete too.
	loose int
}

type compiled struct {
	grammar *grammar.Grammar
	err     error
}

// allLoose is more than any text has.
const allLoose = 1 << 40

// Begin starts an output. Nothing but Masks may be called until that has filled one.
func (r *Rules) Begin() *Output { return &Output{rules: r, loose: allLoose} }

func (o *Output) isEnd(token int32) bool {
	return slices.ContainsFunc(o.rules.Ends, func(e End) bool { return e.ID == token })
}

// after refuses an end token, since nothing follows one.
func (o *Output) after(state grammar.State, token int32) grammar.State {
	if o.isEnd(token) {
		return grammar.State{}
	}
	return o.matcher.After(state, token)
}

// Masks fills a mask for the next token and one for the token after each draft. It returns their number, which stops
// short at a draft that is not allowed: no row after that can count. It is 0 until the grammar is ready.
func (o *Output) Masks(drafts []int32, masks []grammar.Mask) (filled int, err error) {
	if o.matcher == nil {
		g, err := o.grammar()
		if g == nil {
			return 0, err
		}
		o.matcher, o.state = g.Begin()
	}
	for state := o.state; !state.Refused(); state = o.after(state, drafts[filled-1]) {
		o.mask(state, o.tokens+filled, masks[filled])
		if filled++; filled > len(drafts) {
			break
		}
	}
	return filled, o.matcher.Err()
}

// grammar never waits. The cache may have dropped the grammar since the request was checked, and a step must not take
// as long as a compilation can.
func (o *Output) grammar() (*grammar.Grammar, error) {
	r := o.rules
	if g := r.Grammars.Find(r.Format); g != nil {
		return g, nil
	}
	if o.compiled == nil {
		result := make(chan compiled, 1)
		go func() {
			g, err := r.Grammars.Compile(context.Background(), r.Format)
			result <- compiled{g, err}
		}()
		o.compiled = result
	}
	select {
	case c := <-o.compiled:
		return c.grammar, c.err
	default:
		return nil, nil
	}
}

func (o *Output) mask(state grammar.State, tokens int, mask grammar.Mask) {
	o.matcher.Mask(state, mask)
	for _, end := range o.rules.Ends {
		mask.Set(end.ID, false)
	}
	if !state.Complete() {
		return
	}
	last := mask.Empty()
	for _, end := range o.rules.Ends {
		if last || tokens >= end.From {
			mask.Set(end.ID, true)
		}
	}
}

// Push takes the next token of the output. It returns the length of the longest stop string that this token may
// complete: one that could cut the text where it is not complete does not count.
func (o *Output) Push(token int32) (longestStop int, err error) {
	if o.isEnd(token) && o.state.Complete() {
		return o.loose, nil
	}
	bytes, loose := o.matcher.Loose(o.state, token)
	if o.state, o.tokens = o.after(o.state, token), o.tokens+1; o.state.Refused() {
		return 0, cmp.Or(o.matcher.Err(), ErrNoToken)
	}
	if !loose {
		o.loose = 0
		return 0, nil
	}
	o.loose += bytes
	return o.loose - bytes + 1, nil
}

// Mend is for [proposer.Guide].
func (o *Output) Mend(guess []int32, most int) (draft []int32, forced bool) {
	state := o.state
	for i, token := range guess {
		next := o.after(state, token)
		if next.Refused() {
			guess = guess[:i]
			break
		}
		state = next
	}
	return o.matcher.Forced(state, guess, most-len(guess)), o.matcher.Forces(o.state)
}
