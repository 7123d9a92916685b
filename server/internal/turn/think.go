package turn

import (
	"slices"
	"strings"
)

const thinkOpen, thinkClose = "<think>", "</think>"

// Marks are what sets a model's thinking apart.
type Marks int

// The marks.
const (
	ThinkBlock   Marks = iota // <think> and </think>
	ThoughtBlock              // Gemma 4's <|channel>thought and <channel|>
	Phrases                   // Granite 3.2's "Here is my thought process:" and "Here is my response:"
	Channels                  // Harmony's messages, which also frame the answer and the calls
)

// block is thinking between two tags, each with its usual spelling first. A label after the opening is no part of it.
type block struct {
	opens, closes []string
	label         string
}

var blocks = map[Marks]block{
	ThinkBlock:   {opens: []string{thinkOpen}, closes: []string{thinkClose}},
	ThoughtBlock: {opens: []string{"<|channel>"}, closes: []string{"<channel|>"}, label: "thought\n"},
	Phrases: {
		opens:  []string{"Here is my thought process:", "Here's my thought process:"},
		closes: []string{"Here is my response:", "Here's my response:"},
	},
}

func (m Marks) tags() []string {
	if m == Channels {
		return harmonyTags
	}
	return slices.Concat(blocks[m].opens, blocks[m].closes)
}

// Thinking says where a turn starts, as to its thinking.
type Thinking int

// The starts.
const (
	Unsplit       Thinking = iota // thinking is content like any other
	BeforeThought                 // it may open the turn
	InThought                     // the prompt has opened it
	AfterThought                  // the prompt has closed it, so a grammar leaves no room for more
)

// After tells from a prompt where its turn starts.
func (m Marks) After(prompt string) Thinking {
	if m == Channels {
		return channelAfter(prompt)
	}
	b := blocks[m]
	switch prompt = strings.TrimRight(prompt, space); {
	case strings.HasSuffix(prompt, b.opens[0]+strings.TrimRight(b.label, space)):
		return InThought
	case strings.HasSuffix(prompt, b.closes[0]):
		return AfterThought
	}
	return BeforeThought
}

// ThinkingTags returns what the model has yet to write around the text that comes before its answer.
func (p Plan) ThinkingTags() (opening, closing string) {
	switch {
	case p.Thinking == Unsplit, p.Marks == Channels && p.Thinking == AfterThought:
		return "", ""
	case p.Marks == Channels:
		return "", harmonyChannel + finalChannel + harmonyMessage
	case p.Thinking == InThought:
		return "", blocks[p.Marks].closes[0]
	}
	return blocks[p.Marks].opens[0], blocks[p.Marks].closes[0]
}

func (r *reading) readThinking() {
	b := blocks[r.marks]
	if !r.mayThink || r.thinking != InThought && !r.takeOpening(b) {
		return
	}
	// Models that forget to close a thought make their calls in it. Others only consider a call there, and then go on.
	// Only the end of the thought tells them apart, so what follows such a call is held back until then.
	for r.more() && !r.seesAny(b.closes...) {
		start := r.at
		if !r.skipCalls() {
			r.addThought()
			continue
		}
		for r.more() && !r.seesAny(b.closes...) {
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
	if r.takeAny(b.closes...) && r.answerHeld {
		r.take("\n")
		r.take("\n")
	}
}

// takeOpening takes its label too, even one that has no line end after it or is cut short.
func (r *reading) takeOpening(b block) bool {
	if !slices.ContainsFunc(b.opens, func(tag string) bool { return r.words(tag) }) {
		return false
	}
	r.try(func() bool {
		n := r.agrees(b.label)
		r.at += n
		return n == len(b.label) || !r.more() || r.seesAny(b.closes...)
	})
	return true
}

func (r *reading) addThought() {
	if !r.takeAny(r.hidden...) {
		r.addReasoning(r.next())
	}
}

// skipCalls passes over those that come next, each after its tag, so that a closing tag in their arguments ends
// nothing.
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
