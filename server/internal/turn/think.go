package turn

import "strings"

const thinkOpen, thinkClose = "<think>", "</think>"

// Thinking says where a turn starts, as to its <think> block.
type Thinking int

// The starts.
const (
	Unsplit       Thinking = iota // a block is content like any other
	BeforeThought                 // a block may open the turn
	InThought                     // the prompt has opened one
	AfterThought                  // the prompt has closed one, so a grammar leaves no room for another
)

// ThinkingAfter tells from a prompt where its turn starts.
func ThinkingAfter(prompt string) Thinking {
	switch prompt = strings.TrimRight(prompt, space); {
	case strings.HasSuffix(prompt, thinkOpen):
		return InThought
	case strings.HasSuffix(prompt, thinkClose):
		return AfterThought
	}
	return BeforeThought
}

// Tags returns those that the model has yet to write around its thinking.
func (t Thinking) Tags() (opening, closing string) {
	switch t {
	case Unsplit:
		return "", ""
	case InThought:
		return "", thinkClose
	default:
		return thinkOpen, thinkClose
	}
}

func (r *reading) readThinking() {
	if !r.mayThink || r.thinking != InThought && !r.words(thinkOpen) {
		return
	}
	// Models that forget to close a thought make their calls in it. Others only consider a call there, and then go on.
	// Only the end of the thought tells them apart, so what follows such a call is held back until then.
	for r.more() && !r.sees(thinkClose) {
		start := r.at
		if !r.skipCalls() {
			r.addThought()
			continue
		}
		for r.more() && !r.sees(thinkClose) {
			r.at++
		}
		end, closed := r.at, r.more()
		if r.at = start; !closed {
			return
		}
		for r.at < end {
			r.addThought()
		}
	}
	if r.take(thinkClose) && r.answerHeld {
		r.take("\n")
		r.take("\n")
	}
}

func (r *reading) addThought() {
	if !r.takeAny(r.hidden...) {
		r.addReasoning(r.next())
	}
}

// skipCalls passes over those that come next, each after its tag, so that a </think> in their arguments ends nothing.
func (r *reading) skipCalls() (found bool) {
	if r.syntax == nil || !r.seesAny(r.syntax.openings...) {
		return false
	}
	start := r.at
	r.muted = true
	for r.readCalls(false) {
		found = true
		r.span(space)
	}
	if r.muted = false; r.broken {
		r.at = start // A string that is never closed must not take the end of the thought with it.
	}
	return found
}
